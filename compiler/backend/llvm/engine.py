"""From LLVM text to machine code that can be called.

    code = load("define i64 @twice(i64 %x) { %y = add i64 %x, %x  ret i64 %y }", ["twice"])
    ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(code["twice"])(21)  # 42

The text is parsed, verified, tidied by a few passes, turned into an object file and linked into
the process. Our own passes have already fused and vectorised the loops, so LLVM's long pipeline
would only make the user wait.

llvmlite hands over C++ objects, and freeing them in the wrong order kills the process. So none of
them leaves this file, none is left to the garbage collector, and all are handled on a thread of
their own, where no KeyboardInterrupt can come between two steps.
"""

import functools
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import ParamSpec, TypeVar

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from compiler.backend.machine import free_memory
from compiler.backend.target import Target, host
from compiler.stacks import STACK_BYTES, RoomyThread

from . import cache, versions
from .pieces import at_once, exported, in_batches

__all__ = [
    "Code",
    "Library",
    "Routine",
    "after_each_pass",
    "assembly",
    "load",
    "once",
    "prelude",
    "shared",
]

P = ParamSpec("P")
T = TypeVar("T")

PASSES = ("AlwaysInliner", "SROA", "InstCombine", "SimplifyCFG")
FULL_EFFORT = 2
LINKS_PER_LINKER = 16
WORKING_BYTES = 48 << 20  # the first compile takes about 37 MB
THREAD_BYTES = STACK_BYTES + (256 << 20)  # of address space: malloc reserves heaps for each thread

# Each lock may be held while waiting for one below it, and never the other way round.
_building = threading.RLock()  # for `once`
_compiling = threading.RLock()  # over the target machines, and all work with LLVM
_calling: threading.RLock = llvm.ffi.lib._lock._lock  # llvmlite's own, which a finaliser may take
if hasattr(os, "register_at_fork"):
    # Fork only between compiles, or the child would inherit LLVM half-way through one. An RLock
    # knows its owner by thread id, which the forking thread keeps in the child.
    for _each in (_calling, _compiling, _building):  # the last to register is the first to be taken
        os.register_at_fork(
            before=_each.acquire, after_in_parent=_each.release, after_in_child=_each.release
        )


@dataclass(frozen=True)
class Routine:
    """A function that emitted code may call by `name`, once its `definitions` are included.

    A routine that programs share is only declared there, and `address` loads its `library`.
    """

    name: str
    definitions: tuple[str, ...]
    address: Callable[[], int] | None = field(default=None, compare=False)
    library: Callable[[], "Library"] | None = field(default=None, compare=False)


def prelude(routines: Iterable[Routine]) -> str:
    """The text that a module needs to call these routines."""
    return "\n".join(dict.fromkeys(text for each in routines for text in each.definitions)) + "\n"


class Code:
    """Loaded machine code: `code[name]` is an address, valid while this object lives."""

    def __init__(self, addresses: Mapping[str, int], free: Callable[[], None]) -> None:
        self._addresses = addresses
        # At exit, a daemon thread may still be running the code.
        weakref.finalize(self, free).atexit = False

    def __getitem__(self, name: str) -> int:
        return self._addresses[name]


def once(build: Callable[P, T]) -> Callable[P, T]:
    """Keep what `build` returns for the life of the process, one value for each argument list.

    `functools.cache` would drop a value that is in use, if two threads built at once, or if a
    signal's handler built one in the middle.
    """
    kept: dict[object, T] = {}

    @functools.wraps(build)
    def locked(*args: P.args, **kwargs: P.kwargs) -> T:
        key = args, tuple(kwargs.items())
        with _building:
            return kept[key] if key in kept else kept.setdefault(key, build(*args, **kwargs))

    return locked


class Library:
    """Code that programs share. It is compiled beside the first that needs it, and then kept.

    `write` gives its text, which may call `routines`. `set_up` runs before anything calls it.
    """

    def __init__(
        self,
        write: Callable[[], str | list[str]],
        routines: Iterable[Routine] = (),
        set_up: Callable[[Code], None] = lambda code: None,
    ) -> None:
        self.routines, self.set_up = tuple(routines), set_up
        self.texts = once(lambda: [prelude(self.routines) + text for text in _listed(write())])
        self.code: Code | None = None

    def __getitem__(self, name: str) -> int:
        if self.code is None:
            _objects_beside([*_not_loaded(self.routines), self], [])
        assert self.code is not None
        return self.code[name]

    def link(self, images: Mapping[str, bytes]) -> None:
        with _building:
            if self.code is None:  # unless another thread was first
                exports = [name for text in self.texts() for name in exported(text)]
                code = _linked([images[text] for text in self.texts()], exports, self.routines)
                self.set_up(code)
                self.code = self.code or code  # a signal's handler may have been first as well

    def routine(self, name: str, declaration: str) -> Routine:
        return Routine(name, (declaration,), lambda: self[name[1:]], lambda: self)


def load(
    text: str | Sequence[str],
    exports: Iterable[str],
    routines: Iterable[Routine] = (),
    *,
    effort: int = FULL_EFFORT,
) -> Code:
    """Compile `text` for this processor and link it into the process.

    Several texts are compiled apart and may call each other.

    A declared symbol is sought among `routines`, and then in the process, which has
    libm and CPython. `effort` is the level of LLVM's code generator, from 0 to 2. At 0, as in a
    function marked `optnone`, it may read a whole vector where the text loads one float.
    """
    routines = list(routines)
    libraries = _not_loaded(routines) if effort == FULL_EFFORT else []
    return _linked(_objects_beside(libraries, _listed(text), effort), exports, routines)


def shared(
    name: str,
    declaration: str,
    write: Callable[[], str | list[str]],
    routines: Iterable[Routine] = (),
) -> Routine:
    """A routine in a library of its own, one for each target."""
    routines = tuple(routines)
    library = once(lambda target: Library(write, routines))
    return Routine(name, (declaration,), lambda: library(host())[name[1:]], lambda: library(host()))


def assembly(text: str, target: Target | None = None) -> str:
    """The assembly that `text` becomes, on any target."""
    return _assembly(text, target or host())


def _listed(text: str | Sequence[str]) -> Sequence[str]:
    return [text] if isinstance(text, str) else text


def _not_loaded(routines: Iterable[Routine]) -> list[Library]:
    """The libraries that these routines still need, each after those that it calls."""
    found: dict[Library, None] = {}
    for library in (each.library() for each in routines if each.library):
        if library.code is None:
            found |= dict.fromkeys([*_not_loaded(library.routines), library])
    return list(found)


def _objects_beside(
    libraries: Sequence[Library], texts: Sequence[str], effort: int = FULL_EFFORT
) -> list[bytes]:
    """An object for each text. The libraries are compiled at the same time, and loaded."""
    theirs = [text for library in libraries for text in library.texts()]
    images = _objects([*texts, *theirs], host(), effort)
    for library in libraries:
        library.link(images)
    return [images[text] for text in texts]


def _linked(images: Iterable[bytes], exports: Iterable[str], routines: Iterable[Routine]) -> Code:
    exports, builder = list(exports), llvm.JITLibraryBuilder().add_current_process()
    for routine in routines:
        if routine.address:
            builder.import_symbol(routine.name[1:], routine.address())
    for name in exports:
        builder.export_symbol(name)
    for image in images:
        builder.add_object_img(image)
    return _link(builder, exports, host())


def _objects(texts: Sequence[str], target: Target, effort: int) -> dict[str, bytes]:
    images = {text: image for text in texts if (image := cache.fetch(_key(text, target, effort)))}
    if missing := [text for text in texts if text not in images]:
        width = at_once() if _can_reserve(at_once() * (WORKING_BYTES + THREAD_BYTES)) else 1
        for batch in in_batches(missing, width):
            images |= _compile(target, effort, width, *batch)
    return images


def _key(text: str, target: Target, effort: int) -> bytes:
    return cache.key_of(text, llvmlite.__version__, versions.LLVM, PASSES, _MODEL, target, effort)


def _can_reserve(size: int) -> bool:
    """Whether a cap such as `ulimit -v` leaves this much. The memory is never touched."""
    with suppress(MemoryError):
        return np.empty(size, np.uint8) is not None
    return False


def _aside(work: Callable[P, T]) -> Callable[P, T]:
    """Runs `work` on a new thread, with the lock. Ctrl-C ends the wait, and the thread goes on."""

    @functools.wraps(work)
    def start_and_wait(*args: P.args, **kwargs: P.kwargs) -> T:
        # LLVM ends the process if an allocation fails, so the memory is asked for beforehand.
        needed = WORKING_BYTES + 64 * sum(len(x) for x in args if isinstance(x, str))
        if needed > free_memory() or not _can_reserve(needed):
            raise MemoryError(
                f"compiling may take {needed >> 20} MB of memory, and less is left. "
                "Delete some large arrays, or restart the kernel."
            )
        outcome: SimpleQueue[T | Exception] = SimpleQueue()

        def run() -> None:
            try:
                with _compiling:
                    outcome.put(work(*args, **kwargs))
            except Exception as error:
                outcome.put(error)

        try:
            if not _can_reserve(needed + THREAD_BYTES):
                raise RuntimeError
            # Not a daemon, or the process would take LLVM down at exit.
            RoomyThread(target=run, name="LLVM", daemon=False).start()
        except RuntimeError:  # there is no room for another thread
            run()
        while True:
            with suppress(Empty):  # on Windows, a wait without an end is deaf to Ctrl-C
                result = outcome.get(timeout=0.1)
                break
        if isinstance(result, Exception):
            raise result
        return result

    return start_and_wait


@_aside
def _compile(target: Target, effort: int, width: int, *texts: str) -> dict[str, bytes]:
    """The object of each text. Up to `width` threads take one text after another."""
    waiting, images, errors = iter(texts), {}, []

    def work(machine: llvm.TargetMachine) -> None:
        try:
            for text in waiting:
                with _module(text, machine) as module:
                    images[text] = versions.emit_object(module, machine)
                cache.store(_key(text, target, effort), images[text])
        except Exception as error:
            errors.append(error)

    mine, *others = [_machine(target, effort, lane) for lane in range(min(width, len(texts)))]
    with ExitStack() as threads:
        for machine in others:
            with suppress(RuntimeError):  # if there is no room for another thread
                (thread := RoomyThread(target=work, args=[machine], name="LLVM")).start()
                threads.callback(thread.join)
        work(mine)
    if errors:
        raise errors[0]
    return images


@_aside
def _assembly(text: str, target: Target) -> str:
    machine = _machine(target, FULL_EFFORT, 0)
    with _module(text, machine) as module:
        return str(machine.emit_assembly(module))


@_aside
def after_each_pass(text: str, target: Target) -> list[str]:
    """The module as LLVM prints it: before `PASSES`, and after each of them."""
    machine = _machine(target, FULL_EFFORT, 0)
    with _module(text, machine, ()) as module:
        texts = [str(module)]
        for name in PASSES:
            versions.run_passes(module, machine, [name])
            texts.append(str(module))
        return texts


@_aside
def _link(builder: llvm.JITLibraryBuilder, exports: list[str], target: Target) -> Code:
    number = next(_links)
    linker = _linker(target, number // LINKS_PER_LINKER)
    tracker = builder.link(linker.jit, f"code{number}")
    return Code({name: tracker[name] for name in exports}, lambda: linker.unload(tracker))


class _Linker:
    """Making one takes longer than a link, and it never forgets the name of what it has linked. So
    each serves a few pieces of code, and goes with the last of them."""

    def __init__(self, target: Target) -> None:
        self.jit = llvm.create_lljit_compiler(_machine(target, FULL_EFFORT, 0), use_jit_link=_NEAR)
        weakref.finalize(self, self.jit.close).atexit = False

    def unload(self, tracker: llvm.ResourceTracker) -> None:
        tracker.close()


_links = itertools.count()
_linker = functools.lru_cache(maxsize=1)(lambda target, generation: _Linker(target))

# LLVM's newer linker keeps code and constants together, so a constant is one short load away. On
# Windows llvmlite supports only the older one, which needs full 64-bit addresses.
_NEAR = sys.platform != "win32"
_MODEL = {"reloc": "pic", "codemodel": "small"} if _NEAR else {}


@functools.cache
def _machine(target: Target, effort: int, lane: int) -> llvm.TargetMachine:
    """Threads that generate code at the same time take one each, by `lane`."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=effort, **_MODEL
    )


@contextmanager
def _module(
    text: str, machine: llvm.TargetMachine, passes: Iterable[str] = PASSES
) -> Iterator[llvm.ModuleRef]:
    """Parse, verify and tidy, in a context of its own: a context keeps every constant it saw."""
    with versions.create_context() as context, machine.target_data as layout:
        header = f'target datalayout = "{layout}" target triple = "{machine.triple}" '
        with versions.parse(header + versions.respell(text), context) as module:
            versions.verify(module)  # the passes and the code generator crash on bad IR
            versions.run_passes(module, machine, passes)
            yield module
