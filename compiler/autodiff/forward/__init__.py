"""Forward mode. Read `sweep.py` first."""
