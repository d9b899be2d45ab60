name: precomputed
gram: ???  # a list of rows, or a file
order: null  # rows (of the table) or points
rounding: null  # the largest error of an entry; by default, read off the digits
strictly_positive: false
