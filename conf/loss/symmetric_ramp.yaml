name: symmetric_ramp
margin: 1.0
