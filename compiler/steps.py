"""The steps that a schedule is written with, for `passes.Schedule(steps, target="cuda")`."""

from .lowering.steps.binding import barrier, bind
from .lowering.steps.factoring import rfactor
from .lowering.steps.reshaping import collapse, reorder, split, unroll
from .lowering.steps.staging import stage

__all__ = ["barrier", "bind", "collapse", "reorder", "rfactor", "split", "stage", "unroll"]
