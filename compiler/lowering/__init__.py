"""From a graph of array operations down to loops over buffers.

Legalize     every array operation becomes a kernel: one formula for one element
Fuse         kernels are joined, so that fewer arrays are written and read back
Schedule     each kernel becomes a nest of loops
PlanMemory   each array that is left gets a place

The first two are packages. Read the others in this order:

    schedule     drives the rules; `loops` has the ops that they make, and `access` their measures
                 before there are loops:  ordering, taps, domains, products, epilogues, scatters
                 writing the loops:       nests
                 improving them:          merging, vectors, together, parallel, prefetch
    memory       drives the plan; `buffers` has the ops that it makes
                 liveness, handover, tapes
"""
