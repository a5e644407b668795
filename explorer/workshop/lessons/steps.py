"""What lessons 10 and 12 share: an exercise whose answer is a schedule."""
# mypy: allow-untyped-defs

from .. import Exercise

RIGHT = "right"


def schedule_exercise(title, solution, fault, **more):
    """`fault(steps)` says what is wrong with a schedule, for those that no mistake covers."""
    return Exercise(title, solution, run=fault, diagnose=lambda wanted, got: got, **more)
