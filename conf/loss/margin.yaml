name: margin
margin: 1.0
