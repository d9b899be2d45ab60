name: function
function: ???  # file.py:name, a function of two points
strictly_positive: false
