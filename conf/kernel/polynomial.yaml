name: polynomial
degree: 2
offset: 1.0
