"""Each library's way to the value and gradient of a workload.

A contender takes a `Case` and returns a function of no arguments. Its first call compiles, if the
library does, and every call waits for its result. Inputs are already in the library's own arrays,
and results stay there, so no peer pays for a conversion.
"""

import functools
import importlib.util
import types
from collections.abc import Callable
from typing import Any

import numpy as np

import compiler
from benchmarks import workloads
from benchmarks.workloads import Case
from compiler.frontend.entry import reuse

Run = Callable[[], tuple[Any, Any]]


def map_tree(function: Callable, tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_tree(function, tree[key]) for key in sorted(tree)}
    if isinstance(tree, list | tuple):
        return type(tree)(map_tree(function, each) for each in tree)
    return function(tree)


def leaves(tree: Any) -> list:
    found: list = []
    map_tree(found.append, tree)
    return found


def with_numpy(case: Case, numpy: object) -> Callable:
    """The case's function from a new copy of its module, in which `np` is another library."""
    module = importlib.util.module_from_spec(workloads.__spec__)
    workloads.__spec__.loader.exec_module(module)
    module.np = numpy
    return getattr(module, case.function.__name__)


def ours(case: Case) -> Run:
    reuse._shared_history.cache_clear()  # or a third size of one function would be symbolic
    return functools.partial(compiler.value_and_grad(with_numpy(case, np)), *case.arguments)


def ours_symbolic(case: Case) -> Run:
    """One build for all sizes: equal sizes share a symbol."""

    def symbolic(x: np.ndarray) -> compiler.Tensor:
        return compiler.Tensor(tuple(n if n in case.fixed else f"n{n}" for n in x.shape), x.dtype)

    @functools.cache
    def built() -> Callable:
        module = compiler.capture(with_numpy(case, np), *map_tree(symbolic, case.arguments))
        return compiler.build(compiler.passes.Gradient(wrt=0)(module))

    return lambda: built()(*case.arguments)


def jax_jit(case: Case) -> Run:
    import jax
    import jax.numpy as jnp

    def recurrent(p, xs):
        def step(h, x):
            return jnp.tanh(h @ p["w"] + x @ p["u"]), None

        h, _ = jax.lax.scan(step, jnp.zeros(p["w"].shape[0], jnp.float32), xs)
        return jnp.sum(h * h)

    def pendulums(angle):
        def step(state, _):
            speed = state[1] - 1e-3 * jnp.sin(state[0])
            return (state[0] + 1e-3 * speed, speed), None

        (angle, _), _ = jax.lax.scan(step, (angle, jnp.zeros_like(angle)), length=2000)
        return jnp.sum(angle)

    twins = {"recurrent": recurrent, "pendulums": pendulums}
    function = twins.get(case.function.__name__) or with_numpy(case, jnp)
    compiled = jax.jit(jax.value_and_grad(function))
    arguments = jax.block_until_ready(jax.device_put(case.arguments))

    def run() -> tuple[Any, Any]:
        result = compiled(*arguments)
        result[0].block_until_ready()  # all results of one call become ready together
        return result

    return run


def torch_gpt2(blocks: list, x: Any, mask: Any) -> Any:
    """With PyTorch's own fused kernels, as its users would write it."""
    from torch import addmm
    from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

    def dense(x: Any, weights: tuple) -> Any:
        return addmm(weights[1], x, weights[0])

    n, d = x.shape
    for p in blocks:
        qkv = dense(layer_norm(x, (d,), *p["norm1"]), p["qkv"])
        q, k, v = qkv.reshape(1, n, 3, d // 64, 64).permute(2, 0, 3, 1, 4)
        heads = scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + dense(heads[0].transpose(0, 1).reshape(n, d), p["out"])
        hidden = gelu(dense(layer_norm(x, (d,), *p["norm2"]), p["up"]), approximate="tanh")
        x = x + dense(hidden, p["down"])
    return (x * x).mean()


def torch_value_and_grad(case: Case, device: str, compiled: bool = False) -> Callable:
    """It takes tensors that are on that device."""
    import torch

    same = ("exp", "float32", "log", "log1p", "mean", "sin", "sqrt", "sum", "tanh")
    numpy = types.SimpleNamespace(
        **{name: getattr(torch, name) for name in same},
        max=torch.amax,
        maximum=torch.clamp_min,
        transpose=torch.permute,
        zeros=lambda shape, dtype: torch.zeros(shape, dtype=dtype, device=device),
    )
    function = torch_gpt2 if case.function is workloads.gpt2 else with_numpy(case, numpy)
    if compiled:
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)

    def value_and_grad(*arguments: Any) -> tuple[Any, Any]:
        wanted = [each.requires_grad_() for each in leaves(arguments[0])]
        value = function(*arguments)
        return value.detach(), torch.autograd.grad(value, wanted)

    return value_and_grad


def pytorch(case: Case, compiled: bool = False) -> Run:
    import torch

    arguments = map_tree(torch.tensor, case.arguments)
    return functools.partial(torch_value_and_grad(case, "cpu", compiled), *arguments)


def autograd_numpy(case: Case) -> Run:
    import autograd
    import autograd.numpy

    function = autograd.value_and_grad(with_numpy(case, autograd.numpy))
    return functools.partial(function, *case.arguments)


# name: (the package that it needs, the contender)
CONTENDERS: dict[str, tuple[str, Callable[[Case], Run]]] = {
    "ours": ("compiler", ours),
    "symbolic": ("compiler", ours_symbolic),
    "JAX": ("jax", jax_jit),
    "PyTorch": ("torch", pytorch),
    "torch.compile": ("torch", functools.partial(pytorch, compiled=True)),
    "autograd": ("autograd", autograd_numpy),
}


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(CONTENDERS[name][0]) is not None


def takes(name: str, case: Case) -> bool:
    """`torch.compile` would unroll the two loops, and is left out there."""
    return name != "torch.compile" or case.function.__name__ not in ("recurrent", "pendulums")


def prepare(name: str, case: Case) -> Run:
    return CONTENDERS[name][1](case)
