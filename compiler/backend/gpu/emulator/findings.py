"""What the emulator caught, as an error that names the threads and quotes the user's line."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from compiler.backend.gpu.device import Launch
from compiler.errors import KernelError, Stack
from compiler.ir.interpreter import evaluate_size
from compiler.ir.names import is_temporary
from compiler.ir.nodes import Binding

from .state import DIVERGENCE, RACE, SITE_BITS, STRAY, THREAD_BITS
from .threads import Access, ThreadEmitter

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


class Thread(NamedTuple):
    block: tuple[int, ...]
    thread: tuple[int, ...]

    def __str__(self) -> str:
        block, thread = (x[0] if len(x) == 1 else x for x in self)
        return f"thread {thread} of block {block}"


def error_for(
    launch: Launch, state: dict[str, int], first_epochs: np.ndarray, env: dict
) -> KernelError:
    emitter: ThreadEmitter = launch.kernel.emitter
    (one, site), (other, other_site) = (
        _unstamp(state[name], launch, first_epochs) for name in ("access", "other_access")
    )
    if state["finding"] == DIVERGENCE:
        here, there = ("waits at a barrier" if k else "has ended" for k in (site, other_site))
        problem = f"{one} {here}, while {other} {'waits at another' if here == there else there}"
        advice = "All the threads of a block must come to the same barriers, in the same order."
        stack = emitter.waits[site or other_site].origin.stack
        places = (other, emitter.waits.get(other_site)), (one, emitter.waits.get(site))
        return _error("divergence", problem, advice, stack, *places)

    access = emitter.accesses[site - 1]
    stack, does = access.binding.origin.stack, f"{one} {VERBS[access.kind]}"
    if state["finding"] == STRAY:
        problem = (
            f"{does} element {state['element']} of {_array(access)}, which has {state['size']}"
        )
        return _error(
            "stray",
            problem,
            "A guard is missing from the kernel's schedule.",
            stack,
            (one, access.binding),
        )
    element = _element(access, state["element"], env)
    if state["finding"] != RACE:
        problem = f"{does} {element}, which no thread of its block has written"
        return _error(
            "unset",
            problem,
            "Shared memory starts out holding anything.",
            stack,
            (one, access.binding),
        )

    earlier = emitter.accesses[other_site - 1]
    problem = f"a race: {other} {VERBS[earlier.kind]} {element}, and {does} it"
    if one.block != other.block:
        advice = "Blocks run in any order. Each needs elements of its own, or atomic updates."
    else:
        advice = "No barrier stands between the two, so either may come first."
    where = earlier.binding.origin.stack[-1:]
    if where and where != stack[-1:]:
        advice += f" The first is `{where[0].text}`, at {where[0]}."
    return _error("race", problem, advice, stack, (other, earlier.binding), (one, access.binding))


def _error(
    kind: str, problem: str, advice: str, stack: Stack, *places: tuple[Thread, Binding | None]
) -> KernelError:
    error = KernelError(problem, advice, stack)
    error.kind, error.threads = kind, tuple(thread for thread, _ in places)
    error.bindings = tuple(binding.id if binding else -1 for _, binding in places)
    return error


def _unstamp(stamp: int, launch: Launch, first_epochs: np.ndarray) -> tuple[Thread, int]:
    rest, site = divmod(stamp, 1 << SITE_BITS)
    epoch, number = divmod(rest, 1 << THREAD_BITS)
    block = max(int(np.count_nonzero((first_epochs > 0) & (first_epochs <= epoch))) - 1, 0)
    attrs = launch.kernel.launch.attrs
    places = ((block, launch.blocks[: len(attrs["blocks"])]), (number, attrs["threads"]))
    return Thread(*(tuple(map(int, np.unravel_index(*x, order="F"))) for x in places)), site


def _array(access: Access) -> str:
    name = access.memory.array.name
    return "a temporary array" if is_temporary(name) else f"`{name}`"


def _element(access: Access, offset: int, env: dict) -> str:
    array = access.memory.array
    shape = [evaluate_size(extent, env) for extent in array.type.shape]
    position = ", ".join(map(str, np.unravel_index(offset, shape)))
    space = " in shared memory" * (access.memory.space == "shared")
    if is_temporary(array.name):
        return f"element [{position}] of {_array(access)}{space}"
    return f"`{array.name}[{position}]`{space}"
