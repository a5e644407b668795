"""The primitives, each declared whole in one place.

`ops.sum` is the op itself, for a rule to match or to emit. `np.sum` on a staged value is the
function in front of it, which takes NumPy's arguments and checks them.
"""

from ..ir.op import constant
from ..ir.structured import barrier, call, check, field, for_loop, if_, make_tuple, while_loop
from . import arithmetic, logic, operators, transcendental, user_kernels
from .arithmetic import *  # noqa: F403
from .casts import astype, cast, stop_gradient, weaken
from .checks import (
    as_axes,
    as_axis,
    as_extent,
    as_shape,
    as_size,
    broadcast_shapes,
    broadcast_together,
    conform,
    require,
)
from .externals import external
from .indexing import add_at, index, update
from .joining import concatenate, split
from .logic import *  # noqa: F403
from .products import matmul
from .python_checks import check_python
from .reductions import argmax, argmin, cumsum, prod
from .reductions import max_ as max
from .reductions import min_ as min
from .reductions import sum_ as sum
from .shapes import (
    alias,
    broadcast_to,
    full,
    iota,
    is_filled_with,
    ones_like,
    reshape,
    transpose,
    zeros,
    zeros_like,
)
from .subscripts import accumulate_at, assign
from .transcendental import *  # noqa: F403
from .user_ops import primitive

# The public names are the ops, for users' rules. The helpers above are for this package.
__all__ = [
    *arithmetic.__all__,
    *logic.__all__,
    *transcendental.__all__,
    *("add_at", "argmax", "argmin", "astype", "broadcast_to", "concatenate", "cumsum", "index"),
    *("matmul", "max", "min", "prod", "reshape", "split", "sum", "transpose", "update"),
]
