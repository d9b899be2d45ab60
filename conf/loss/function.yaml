name: function
function: ???  # file.py:name, a function of y t
lipschitz: ???
