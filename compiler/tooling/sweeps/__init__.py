"""The recorded steps of a derivative, replayed on the numbers of one run.

sweep, frames    the steps of `Gradient` or `Tangent`, and the numbers
walker, slots    the one replayed on the other, as a list of moves, and the derivatives so far
rules, names     the formula of a move; `working` puts numbers into it, `kernels` writes its loops
"""

from compiler.derive import Derivation
from compiler.derive.masks import not_finite_among
from compiler.gradcheck.compare import tensors
from compiler.gradcheck.nonfinite import Trouble

from .frames import DEEPEST, Frame
from .kernels import kernel_loops, own_loops
from .names import derivative_name, masked_name
from .rules import rule_of, rule_source
from .slots import Slot, Slots
from .sweep import Place, Sweep, carried
from .walker import FOLLOWERS, Move, Walker, replayed
from .working import NUMBERS, short_number, size_of
