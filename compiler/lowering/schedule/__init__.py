"""Schedule. `scheduler` is the walk that both targets share, and `cpu` the part for a CPU.

before there are loops   ordering, taps, domains, views, columns, scatters
writing the loops        nests
the automatic steps      choices and vectors, among what `legality` allows
what some steps build    products, epilogues, parts, prefetch
"""
