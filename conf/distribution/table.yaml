name: table
path: ???
header: true
features: null  # every other column, but for the row names
categorical: null
scale: true
# Either label, with count if rows are weighted,
label: null
positive: null
count: null
# or successes, with failures or trials.
successes: null
failures: null
trials: null
