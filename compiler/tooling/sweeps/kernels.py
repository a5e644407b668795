"""A derivative's kernels, as the loops that a student would write."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from compiler.ir.nodes import Binding, Block
from compiler.ir.record import Rewrite
from compiler.ir.structured import call, make_tuple, pack, unpack
from compiler.kernels.ops import COMPUTE
from compiler.text.statements import Statements

from .sweep import Sweep


def as_loops(block: Block, names: Mapping[Any, str] | None = None) -> str:
    """With `names` for some of its variables. A block with no kernel has none."""
    if not any(binding.op is COMPUTE for binding in block.walk()):
        return ""
    found, names, lines = Statements(block), names or {}, []
    for statement in found.within(block):
        root, formula = statement.root, statement.formula
        if formula is None or root.op in (pack, unpack, make_tuple):
            continue
        is_loop = root.op is COMPUTE and not root.attrs["combine"][0]
        axes = list(zip(root.blocks[0].params, root.attrs["shape"])) if is_loop else []
        heads = [f"for {found.name(index)} in range({extent}):" for index, extent in axes]
        left = ", ".join(names.get(var) or found.name(var) for var in root.results)
        left += f"[{', '.join(found.name(index) for index, _ in axes)}]" if axes else ""
        own = [*heads, f"{left} = {formula.right.renamed(names.get).python}"]
        lines += ["    " * depth + line for depth, line in enumerate(own)]
    return "\n".join(lines)


def own_loops(rewrite: Rewrite) -> str:
    """The kernels that one step made, if it made any."""
    return as_loops(Block((), rewrite.produced, ()))


def kernel_loops(sweep: Sweep, binding: Binding) -> str:
    """If the binding calls a kernel, the derivative that was derived from that kernel's body."""
    functions = sweep.stage.after.functions
    if binding.op is not call or "rule" in binding.attrs:
        return ""
    if not functions[binding.attrs["callee"]].is_kernel:
        return ""
    steps = (r for r in sweep.stage.rewrites if r.detail.binding is binding)
    made = [b for r in steps if r.detail.kind == "call" for b in r.produced if b.op is call]
    if not made:
        return ""
    body = functions[made[-1].attrs["callee"]].body
    return f"# in the names of {binding.attrs['callee']}\n{as_loops(body)}"
