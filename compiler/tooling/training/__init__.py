"""A gradient step that also measures its values and adjoints, and can be run again as it was."""

from compiler.ops.externals.holding import hold_at
from compiler.ops.externals.runs import noting_states

from .measuring import ABSENT, PLACES, Measured, Plan, measured_step, spread
from .series import Series
