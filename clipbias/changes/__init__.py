"""Which figures moved between two runs by more than the choice of images would explain."""
