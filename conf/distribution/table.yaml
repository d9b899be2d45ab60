name: table
path: ???
features: null  # every other column, but for identifiers and those under ignore
ignore: null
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
# A table that leaves one of these in doubt is refused, with the key to set.
header: null  # true or false
missing: null  # drop or level
case: null  # keep or ignore
decimal: null  # point or comma
sheet: null  # a workbook's sheet, by name
encoding: null  # for text that is not UTF-8, UTF-16 or Windows-1252
