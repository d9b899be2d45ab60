name: kidney_stones
