"""From a Python call to a module and an example that no later cell can change; running them."""

from compiler.autodiff.registry import Rules, registered, using_rules
from compiler.autodiff.wrt import is_float
from compiler.frontend.entry.capture import capture_with, picked_from
from compiler.frontend.entry.keywords import is_of, is_wrt, passes_keywords
from compiler.frontend.entry.parameters import Signature, name_for
from compiler.ir.builder import collector_paused
from compiler.ir.pytrees.packing import with_lists
from compiler.ir.pytrees.records import Same, as_object, as_tree_like, links_in
from compiler.ops.externals.holding import held
from compiler.stacks import RoomyThread
from compiler.transforms import as_loops

from .capturing import Call, capture_call, first_of_two, rules_of
from .example import Example, snapshot
from .freezing import Copier, frozen
from .running import interpret, is_finite, time_limit, under_numpy
