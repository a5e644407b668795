"""Reverse mode. Read `sweep.py` first."""
