"""Ufuncs, statistics and the `math` module."""
