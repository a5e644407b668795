"""A module at the level "buffers", as a function that Python can call.

    native = compile_module(module)
    native(x, w)          one call into machine code; Python runs only for an external call

The module is written as LLVM text, compiled, and given a Python wrapper for its signature.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from compiler.backend.failures import NO_MEMORY, Site
from compiler.backend.llvm import engine, versions
from compiler.backend.machine import total_memory
from compiler.backend.target import host
from compiler.errors import VerifyError
from compiler.ir.cached import cached
from compiler.ir.effects.calls import applies_effects, finish_call
from compiler.ir.module import Module, rich_display
from compiler.ir.nodes import Data
from compiler.ir.pytrees.arguments import bind_arguments
from compiler.ir.pytrees.unpacking import Unpacker
from compiler.ir.types import StaticType, TupleType, Type, as_dtype
from compiler.ops.externals.runs import rehearsal

from . import runtime
from .callbacks import Callbacks
from .codegen.control import ENTRY
from .codegen.emitter import Unit
from .codegen.layout import lay_out
from .codegen.program import Program
from .runtime.state import OUT_OF_MEMORY
from .workspace import Idle, Workspace
from .wrapper import write_call

__all__ = ["Native", "compile_module"]


class Native:
    """A compiled module. It takes the same arguments as the function that it came from.

    `flat` takes the arrays and numbers of those arguments, in order. `attempt` does too, but
    returns NotImplemented, having run nothing, if one needs more than a small copy. Neither
    applies the module's effects. `attempt_paired` gives their values beside the result.
    """

    def __init__(self, module: Module, unit: Unit) -> None:
        self.module, self.layout = module, lay_out(module)
        program = Program(module, self.layout, unit)
        self.unit, self._text, self.probes = unit, program.text, program.kernels.probes
        code, layout = engine.load(program.pieces(), [ENTRY], unit.routines), self.layout
        constants = [_in_order(data) for data in layout.own]
        callbacks = Callbacks(unit.externals, layout.words)

        # None of these refers to `self`, so that dropping a Native frees its memory at once.
        def new_workspace() -> Workspace:
            workspace = Workspace(code[ENTRY], unit.frame_size, callbacks.end)
            callbacks.serve(workspace)
            for data, array in zip(layout.own, constants):
                workspace.words[layout.constants[id(data)]] = array.ctypes.data
            return workspace

        self.new_workspace = new_workspace
        sites = {status: site for site, status in unit.sites.items()}
        sites[OUT_OF_MEMORY] = Site(NO_MEMORY)  # in the GEMM routine
        names = {"idle": Idle(), "new_workspace": new_workspace, "sites": sites}
        if callbacks.has_ordered:
            names["enter_with_a_run"] = callbacks.entry(sites)
        may_grow = unit.may_grow or runtime.PUSH in unit.routines or len(module.functions) > 1
        names["otherwise"] = _not_implemented
        self.attempt = write_call(module, layout, names, may_grow)
        self.attempt_paired = with_globals(self.attempt, keep=tuple)
        self._has_effects = applies_effects(module.interface)
        convert = functools.partial(call_converted, module, self.attempt)

        def otherwise(*leaves: Any) -> Any:
            remaining = iter(leaves)
            return convert([_refill(type_, remaining) for type_ in module.interface.types], {})

        self.flat = with_globals(self.attempt, otherwise=otherwise)

    @cached
    def _fast_path(self) -> Callable[[tuple, dict[str, Any]], Any]:
        code, types = Unpacker(flat=self.flat), self.module.interface.types
        code.expect(f"len(args) == {len(types)} and not kwargs")
        for x, type_ in zip(code.unpack(len(types), "args"), types):
            code.take_apart(x, type_)
        return code.function("return flat({})")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = NotImplemented if self._has_effects else self._fast_path(args, kwargs)
        if result is not NotImplemented:
            return result
        return finish_call(self.module.interface, args, kwargs, *self.paired(args, kwargs))

    def paired(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Any, tuple]:
        """The result, and the values of the effects, which it does not apply."""
        found = call_converted(self.module, self.attempt_paired, args, kwargs)
        return found if self.module.interface.effects else (found, ())

    def call_in(self, workspace: Workspace, args: tuple, kwargs: dict[str, Any]) -> Any:
        """A call that works in that very workspace."""
        call = with_globals(self.attempt, idle=[workspace])
        return call_converted(self.module, call, args, kwargs)

    def measure(self, args: tuple, kwargs: dict[str, Any]) -> Workspace:
        """A new workspace, as a rehearsal of one call leaves it."""
        workspace = self.new_workspace()
        workspace.keep = total_memory()
        with rehearsal():
            self.call_in(workspace, args, kwargs)
        return workspace

    def workspace_bytes(self, /, *args: Any, **kwargs: Any) -> int:
        """The memory that a call needs besides its arguments and results. It runs the call."""
        return self.measure(args, kwargs).used_bytes

    @cached
    def llvm_ir(self) -> str:
        return versions.respell(self._text)

    @cached
    def assembly(self) -> str:
        return engine.assembly(self._text, self.unit.target)

    def _repr_html_(self) -> str | None:
        return rich_display("native", self)

    def __repr__(self) -> str:
        return f"<native {self.module.entry}({', '.join(self.module.interface.names)})>"


def compile_module(module: Module) -> Native:
    if module.level != "buffers":
        problem = f'only a module of buffers can be compiled, not one of "{module.level}"'
        raise VerifyError(problem, "`build` runs the passes that are still missing.")
    return Native(module, Unit(host()))


def _in_order(data: Data) -> np.ndarray:
    return np.require(data.array, as_dtype(data.array.dtype), ["C", "A", "E"])


def _not_implemented(*_: Any) -> Any:
    return NotImplemented


def with_globals(function: Any, **changes: Any) -> Callable[..., Any]:
    return types.FunctionType(function.__code__, function.__globals__ | changes)


def call_converted(module: Module, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    arrays, _ = bind_arguments(module.interface, args, kwargs)
    leaves = [
        np.asarray(x) if x.ndim else x.item() if param.type.weak else param.type.dtype.type(x)
        for x, param in zip(arrays, module.main.params)
    ]
    for place, how in module.interface.strided.items():
        leaves[place] = how.arranged(leaves[place])
    result = call(*leaves)
    if result is NotImplemented:
        raise MemoryError("an argument has an axis of more than 2**48 elements")
    return result


def _refill(type_: Type, leaves: Iterator[Any]) -> Any:
    if isinstance(type_, TupleType):
        return type_.container.build([_refill(field, leaves) for field in type_.fields])
    return type_.value if isinstance(type_, StaticType) else next(leaves)
