"""Schedule for a CPU. `scheduler` drives these rules, and `legality` says which of them may apply.

before there are loops   ordering, taps, domains, products, epilogues, scatters
writing the loops        nests
improving them           merging, vectors, parallel, prefetch
"""
