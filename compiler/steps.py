"""The steps that a schedule is written with, for `passes.Schedule(steps)`."""

from .lowering.steps.binding import barrier, bind
from .lowering.steps.factoring import rfactor
from .lowering.steps.gemm import tensorize
from .lowering.steps.marking import parallel, prefetch, vectorize
from .lowering.steps.producers import compute_at
from .lowering.steps.reshaping import collapse, reorder, split, unroll
from .lowering.steps.staging import stage

__all__ = [
    "barrier",
    "bind",
    "collapse",
    "compute_at",
    "parallel",
    "prefetch",
    "reorder",
    "rfactor",
    "split",
    "stage",
    "tensorize",
    "unroll",
    "vectorize",
]
