"""The check of one access. Each element has a shadow, which remembers who touched it and when.

Two accesses by different threads are ordered only if they are in one block, with a barrier between
them. If they are not ordered, and are not both reads or both atomic, they race. That does not
depend on the order in which the emulator happens to run the threads.
"""

from __future__ import annotations

from compiler.backend.llvm import engine
from compiler.backend.llvm.arithmetic import below
from compiler.backend.llvm.builder import I64, PTR, LLVMFunction, Record, Register, pointer, select

from .state import (
    ACCESSES,
    FRAME,
    MACHINE,
    RACE,
    SHADOW_WORDS,
    SITE_BITS,
    SLOTS,
    STRAY,
    THREAD_BITS,
    TRACE_DEPTH,
    UNSET,
)


def report(machine: Record, finding: int, **facts: Register | int) -> None:
    """The first finding stands, but a read of an unset element may turn out to be half a race."""
    known = machine["finding"]
    with known.function.when(known.eq(0) | (known.eq(UNSET) & int(finding != UNSET))):
        machine.update(finding=finding, **facts)


def stamp(machine: Record, thread: Register, site: Register) -> Register:
    return (machine["epoch"] << THREAD_BITS | thread) << SITE_BITS | site


def _touch() -> LLVMFunction:
    """Returns the address to use: the one that is wanted, unless that is outside the array."""
    numbers = dict.fromkeys(["site", "kind", "is_shared", "index", "size"], I64)
    f = LLVMFunction(
        "touch", PTR, frame=PTR, wanted=PTR, **numbers, shadow=pointer(I64), skipped=I64
    )
    address, wanted, site, kind, is_shared, index, size, shadow, skipped = f.parameters
    frame = Record(FRAME, address)
    machine, thread = Record(MACHINE, frame["machine"]), frame["number"]
    own = stamp(machine, thread, site)
    facts = {"access": own, "element": index, "size": size}
    with f.when(below(index, size) ^ 1, rarely=True):
        report(machine, STRAY, **facts)
        machine["nowhere"] = 0
        f.ret(machine.field("nowhere"))
    with f.when(machine["trace"].ne(0), rarely=True):
        row = machine["trace"].at(((site - 1) * machine["threads"] + thread) * (TRACE_DEPTH + 1))
        with f.when(row[0] < TRACE_DEPTH):
            row[row[0] + 1] = index
        row[0] += 1
    with f.when(shadow.eq(0)):
        f.ret(wanted)

    slots = shadow.at((skipped + index) * SHADOW_WORDS)
    now, first = machine["epoch"], machine["first_epoch"]

    def is_unordered(other: Register) -> Register:
        epoch, by = other >> (THREAD_BITS + SITE_BITS), (other >> SITE_BITS) % (1 << THREAD_BITS)
        # Each block has shared memory of its own, though here they use the same bytes in turn.
        in_another_block = other.ne(0) & (epoch < first) & is_shared.eq(0)
        return in_another_block | (epoch.eq(now) & by.ne(thread))

    for number, name in enumerate(ACCESSES):
        with f.when(kind.eq(number)):
            rivals = (
                k for other in ACCESSES if other != name or name == "write" for k in SLOTS[other]
            )
            for k in rivals:
                with f.when(is_unordered(slots[k]), rarely=True):
                    report(machine, RACE, other_access=slots[k], **facts)
            if name != "write":
                is_unset = slots[SLOTS["write"][0]] >> (THREAD_BITS + SITE_BITS) < first
                with f.when(is_shared.ne(0) & is_unset, rarely=True):
                    report(machine, UNSET, **facts)
            mine = SLOTS[name]
            slots[select(is_unordered(slots[mine[0]]), mine[-1], mine[0])] = own
    f.ret(wanted)
    return f


TOUCH = engine.shared(
    "@touch",
    "declare ptr @touch(ptr, ptr, i64, i64, i64, i64, i64, ptr, i64)",
    lambda: _touch().text(),
)
