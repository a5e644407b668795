"""What differs among the releases of llvmlite that we run on.

Colab has 0.44 (LLVM 15), because numba needs it, and the last release for Intel Macs is 0.45
(LLVM 20). The emitters write the text of LLVM 22, which is respelled here for those.

llvmlite takes one lock around every call. LLVM needs none if each thread has a context and a
machine of its own, so the four calls that take long are made here without it.
"""

import ctypes
import re
from collections.abc import Iterable
from contextlib import ExitStack
from types import MethodType
from typing import Any

import llvmlite.binding as llvm

LLVM = llvm.llvm_version_info[0]

_TYPE = r"<\d+ x \w+>|\w+"
_MASKED = re.compile(r"(@llvm\.masked\.\w+\(.*?)align (\d+) ([^,]+),")
_INTRINSIC = re.compile(rf"call ({_TYPE}|\{{.*?\}}) (@llvm\.[\w.]+)\(([^()]*)\)")
_ONE_SIGNATURE = re.compile(r"@llvm\.(x86|aarch64|nvvm|readcyclecounter)")
_PASSES = {  # llvmlite's names for them
    "AlwaysInliner": "always_inliner",
    "SROA": "sroa",
    "InstCombine": "instruction_combine" if LLVM >= 20 else "instruction_combining",
    "SimplifyCFG": "simplify_cfg" if LLVM >= 20 else "cfg_simplification",
}


def respell(text: str) -> str:
    if LLVM < 22:  # The alignment was an operand.
        text = _MASKED.sub(r"\1\3, i32 \2,", text)
    if LLVM < 20:
        text = _declare_intrinsics(re.sub(r".*splat \(.*", _write_splats_out, text))
    return text


def _write_splats_out(line: re.Match[str]) -> str:
    """A constant has as many lanes as the nearest vector type before it."""

    def lanes(splat: re.Match[str]) -> str:
        count = int(re.findall(r"<(\d+) x", line[0][: splat.start()])[-1])
        return f"<{', '.join([splat[1]] * count)}>"

    return re.sub(r"splat \(([^()]*)\)", lanes, line[0])


def _declare_intrinsics(text: str) -> str:
    """Each signature needs a name of its own. LLVM puts the proper suffix in the place of ours."""
    names: dict[tuple[str, str, str], str] = {}

    def rename(call: re.Match[str]) -> str:
        result, name, operands = call.groups()
        listed = re.sub(r"(?<=> )<[^>]*>", "", operands)
        types = ", ".join(re.findall(rf"(?:^|, )({_TYPE})", listed))
        own = name if _ONE_SIGNATURE.match(name) else f"{name}.n{len(names)}"
        return f"call {result} {names.setdefault((result, name, types), own)}({operands})"

    text = _INTRINSIC.sub(rename, text)
    return text + "".join(f"\ndeclare {key[0]} {name}({key[2]})" for key, name in names.items())


def create_context() -> llvm.ContextRef:
    if LLVM >= 20:
        return llvm.create_context()
    # The public switch for untyped pointers is an environment variable, which numba would see too.
    return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))


def _unlocked(name: str, *arguments: object) -> Any:
    return getattr(llvm.ffi.lib, f"LLVMPY_{name}")._cfn(*arguments)


def parse(text: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    with llvm.ffi.OutputString() as error:
        if module := _unlocked("ParseAssembly", context, text.encode(), error):
            return llvm.ModuleRef(module, context)
        raise RuntimeError(f"LLVM IR parsing error\n{error}")


def verify(module: llvm.ModuleRef) -> None:
    with llvm.ffi.OutputString() as error:
        if _unlocked("VerifyModule", module, error):
            raise RuntimeError(str(error))


def run_passes(module: llvm.ModuleRef, machine: llvm.TargetMachine, names: Iterable[str]) -> None:
    builder: tuple[object, ...]
    with ExitStack() as owned:
        if LLVM < 20:
            passes, builder = owned.enter_context(llvm.create_module_pass_manager()), ()
            machine.add_analysis_passes(passes)
        else:
            options = owned.enter_context(llvm.create_pipeline_tuning_options())
            # llvmlite leaks 1.5 kB with each builder. One cannot be kept, though: a run leaves it
            # with callbacks into that run's stack, and a second run would call them.
            builder = (owned.enter_context(llvm.create_pass_builder(machine, options)),)
            passes = owned.enter_context(llvm.create_new_module_pass_manager())
            # Its class inherits an empty `_dispose` ahead of the real one, and would leak.
            passes._dispose = MethodType(llvm.newpassmanagers.NewPassManager._dispose, passes)
        for name in names:
            getattr(passes, f"add_{_PASSES[name]}_pass")()
        _unlocked(
            "RunNewModulePassManager" if builder else "RunPassManager", passes, module, *builder
        )


def emit_object(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> bytes:
    library = llvm.ffi.lib
    with llvm.ffi.OutputString() as error:
        if not (buffer := _unlocked("TargetMachineEmitToMemory", machine, module, 1, error)):
            raise RuntimeError(str(error))
    start = library.LLVMPY_GetBufferStart(buffer)
    image = ctypes.string_at(start, library.LLVMPY_GetBufferSize(buffer))
    library.LLVMPY_DisposeMemoryBuffer(buffer)
    return image
