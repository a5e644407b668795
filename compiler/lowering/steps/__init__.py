"""A schedule as a list of steps. Each rewrites one kernel's loops, and keeps what they compute.

    [split("i", 4), reorder("j", "i_inner"), vectorize("j"), parallel("i_outer")]
    [split("i", 256), bind("i_outer", "blockIdx.x"), bind("i_inner", "threadIdx.x")]

step, names   the record of a step, and the names by which it finds its loops
nests         taking a perfect nest apart, and guards for iterations past the end
dependence    which loops may run in any order; `checks` holds a kernel's marks to that

for both      reshaping: split, collapse, reorder, unroll       factoring: rfactor
              with `flattening`, `fission` and `jamming` behind them
for a CPU     marking: vectorize, parallel, prefetch    producers: compute_at    gemm: tensorize
for a GPU     binding: bind, barrier                    staging: stage
"""
