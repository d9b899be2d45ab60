name: ramp
margin: 1.0
