"""Running a module without native code: in the interpreter, or as the text that it prints."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.autodiff.wrt import is_float
from compiler.ir.effects import effects_of
from compiler.ir.interpreter import Observer, run
from compiler.ir.module import Module
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ops.externals.calls import has_ordered, rehearsal_of_text


def time_limit(seconds: float) -> Observer:
    """For the interpreter: an endless loop in the program must not keep the kernel busy."""
    deadline = time.thread_time() + seconds

    def watch(*_: object) -> None:
        if time.thread_time() > deadline:
            raise TimeoutError(f"the interpreter needs over {seconds} s for this example")

    return watch


def interpret(module: Module, args: Sequence[Any], watch: Observer) -> Any:
    """`watch(binding, values, path)` is called after each binding."""
    return run(module, tuple(args), {}, watch)


def under_numpy(module: Module) -> Callable[..., Any]:
    """The function that the module's text defines, which is plain Python on plain NumPy."""
    names = dict(module.constants)
    exec(compile(str(module), "<printed module>", "exec", dont_inherit=True), names)
    entry = names[module.entry]
    entry = entry.__wrapped__ if effects_of(module) else entry  # which applies none
    return rehearsal_of_text()(entry) if has_ordered(module.main.body, module.functions) else entry


def is_finite(tree: Any) -> bool:
    floats = (x for x in tree_leaves(tree) if is_float(x))
    return all(np.isfinite(x).all() for x in floats)
