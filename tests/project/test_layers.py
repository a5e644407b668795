"""Imports follow the layers of docs/architecture.md, and the public names stay what they are."""

import ast
from pathlib import Path

import pytest

import compiler
import explorer

ROOT = Path(compiler.__file__).parent.parent
LAYERS = """
errors stacks ir kernels ops library nn printed text frontend rewrite autodiff lowering backend
steps passes pipeline jit transforms derive gradcheck __init__
""".split()


def layer_of(dotted):
    inner = dotted.removeprefix("compiler.") + "."
    return max((layer for layer in LAYERS if inner.startswith(f"{layer}.")), key=len)


def imports(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, (*base, node.module, x.name))) for x in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    names = {
        p: ".".join(p.relative_to(ROOT).with_suffix("").parts)
        for p in (ROOT / "compiler").rglob("*.py")
    }
    own = [path for path, name in names.items() if layer_of(name) == layer]
    assert own
    for path in own:
        for name in imports(path):
            top = name.partition(".")[0]
            assert top not in ("explorer", "IPython", "ipywidgets", "anywidget", "jax", "torch"), (
                path
            )
            assert top != "llvmlite" or layer == "backend", path
            if top == "compiler":
                assert LAYERS.index(layer_of(name)) <= LAYERS.index(layer), f"{path} imports {name}"


@pytest.mark.parametrize(
    "package", [compiler, compiler.passes, compiler.steps, compiler.nn, explorer]
)
def test_every_public_name_is_in_the_manual(package):
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in package.__all__ if f"`{name}" not in manual] == []
    assert all(hasattr(package, name) for name in package.__all__)
