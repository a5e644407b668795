"""Products, norms and linear systems."""
