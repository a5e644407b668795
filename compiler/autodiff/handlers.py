"""The ops whose derivative takes more than one rule for each operand, and who writes it."""

from __future__ import annotations

from typing import Any

from ..ir.op import Op
from ..ir.structured import (
    barrier,
    call,
    field,
    for_loop,
    if_,
    make_tuple,
    pack,
    unpack,
    while_loop,
)
from ..kernels.ops import COMPUTE, LOAD
from .forward.calls import into_the_callee
from .forward.control import alongside
from .forward.rules import side_by_side
from .kernels.gradients import derived_from_the_body, element_by_element
from .reverse.branches import the_same_side
from .reverse.calls import through_the_callee
from .reverse.logs import log_entry, log_the_adjoint
from .reverse.loops import the_iterations_in_reverse
from .reverse.tuples import into_the_field, pack_the_adjoints, to_each_field, unpack_the_adjoints

REVERSE: dict[Op, Any] = {
    make_tuple: to_each_field,
    barrier: to_each_field,
    field: into_the_field,
    pack: unpack_the_adjoints,
    unpack: pack_the_adjoints,
    log_entry: log_the_adjoint,
    if_: the_same_side,
    for_loop: the_iterations_in_reverse,
    while_loop: the_iterations_in_reverse,
    call: through_the_callee,
    COMPUTE: derived_from_the_body,
}

FORWARD: dict[Op, Any] = {
    **dict.fromkeys([make_tuple, barrier, field, pack, unpack, LOAD], side_by_side),
    **dict.fromkeys([if_, for_loop, while_loop], alongside),
    call: into_the_callee,
    COMPUTE: element_by_element,
}
