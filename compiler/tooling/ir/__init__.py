"""The data types of the IR, all immutable. The ops of the graph are in `compiler.ops`."""

from compiler.frontend.control.growth.rows import GATHERING, STORING
from compiler.ir.cached import memoized
from compiler.ir.effects import effect, effects_of, places_changed
from compiler.ir.module import DISPLAYS, Module
from compiler.ir.names import is_index, is_temporary
from compiler.ir.nodes import Atom, Binding, Block, Const, Var, type_of
from compiler.ir.polynomials import Size, show_size
from compiler.ir.pytrees.trees import tree_leaves, tree_paths
from compiler.ir.structured import CONTROL
from compiler.ir.types import DTYPE_NAMES, StaticType, Tensor, TupleType, is_differentiable
from compiler.kernels.ops import COMPUTE, is_kernel
from compiler.ops.algorithms.sorting import sort_op
from compiler.ops.externals.calls import Callee, called_through
from compiler.text.parser import FILE as PARSED_FILE

from .walks import bindings_of, is_backward, operations, outputs, within
