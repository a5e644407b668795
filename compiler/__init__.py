"""Compiles plain NumPy functions, differentiates them, and keeps a record of every step.

step = value_and_grad(loss)            native code for a loss and its gradient
module = capture(loss, w, x)           the same program as IR, to print or to run passes on
"""

from . import library, nn, odes, ops, passes, steps  # noqa: F401  (the library registers itself)
from .autodiff.registry import register_gradient
from .derive import derive
from .directions import jvp, vjp
from .errors import CompilerError
from .frontend.entry.capture import capture
from .frontend.entry.externals import external
from .frontend.entry.functions import checkpoint, function, kernel
from .gradcheck import check_gradient
from .ir.interpreter import evaluate
from .ir.module import Module
from .ir.types import Tensor
from .jit import jit
from .named import adjoints
from .ops.casts import public_stop_gradient as stop_gradient
from .ops.user_kernels import compute, if_then_else, reduce_max, reduce_sum
from .pipeline import build, history
from .printed import f32, f64, i32, i64
from .rewrite.engine import rule
from .text.parser import parse
from .transforms import grad, hessian, jacobian, value_and_grad, vmap

__all__ = [
    "CompilerError",
    "Module",
    "Tensor",
    "adjoints",
    "build",
    "capture",
    "check_gradient",
    "checkpoint",
    "compute",
    "derive",
    "evaluate",
    "external",
    "f32",
    "f64",
    "function",
    "grad",
    "hessian",
    "history",
    "i32",
    "i64",
    "if_then_else",
    "jacobian",
    "jit",
    "jvp",
    "kernel",
    "nn",
    "ops",
    "parse",
    "passes",
    "reduce_max",
    "reduce_sum",
    "register_gradient",
    "rule",
    "steps",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
