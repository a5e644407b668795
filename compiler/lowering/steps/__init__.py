"""A schedule as a list of steps. Each rewrites one kernel's loops, and keeps what they compute.

    [split("i", 256), bind("i_outer", "blockIdx.x"), bind("i_inner", "threadIdx.x")]

step        the record of a step, and finding a loop by its name
nests       taking a perfect nest apart, and guards for iterations past the end
dependence  which loops may run in any order
reshaping   split, collapse, reorder, unroll
binding     bind, barrier
factoring   rfactor
staging     stage
"""
