"""Checking a backward function that the user wrote.

`calling` runs it, `matching` pairs what it gives with the arguments, and `judging` compares each
pair. If one is wrong, `tracing` has kept the value of each line, `adjoints` knows the true ones,
and `lines` picks the first that went astray.
"""
