name: clipped_square
margin: 1.0
