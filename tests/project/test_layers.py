"""Imports follow the layers of docs/architecture.md, and the public names stay what they are."""

import ast
from pathlib import Path

import pytest

import compiler
import explorer

ROOT = Path(compiler.__file__).parent.parent
ORDERS = {
    "compiler": """errors stacks ir kernels ops library nn printed text frontend rewrite autodiff
        batching lowering backend steps passes pipeline odes jit transforms directions named
        derive gradcheck __init__ tooling""",
    "compiler.frontend": "state arrays control python effects entry __init__",
    "compiler.backend": "failures machine target llvm gpu cpu inspection roofline guard __init__",
    "compiler.tooling": "ir text calls records sweeps checks builds training __init__",
    "explorer": """assets errands model graph views export displays widget
        watching magic workshop __init__ cli""",
}


def imports(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, (*base, node.module, x.name))) for x in node.names)


@pytest.mark.parametrize("package", ORDERS)
def test_a_layer_imports_only_those_before_it(package):
    order, folder = ORDERS[package].split(), ROOT.joinpath(*package.split("."))
    for path in folder.rglob("*.py"):
        own = order.index(path.relative_to(folder).parts[0].removesuffix(".py"))
        for name in imports(path):
            layer = name.removeprefix(f"{package}.").partition(".")[0]
            if name.startswith(f"{package}."):
                place = order.index(layer if layer in order else "__init__")
                assert place <= own, f"{path} imports {name}"


def test_the_compiler_needs_no_jupyter_and_only_its_back_end_llvm():
    for path in (ROOT / "compiler").rglob("*.py"):
        used = {name.partition(".")[0] for name in imports(path)}
        assert not used & {"explorer", "IPython", "ipywidgets", "anywidget", "jax", "torch"}, path
        assert "llvmlite" not in used or "backend" in path.parts, path


def test_the_explorer_reads_the_compiler_through_one_door():
    public = {f"compiler.{name}" for name in compiler.__all__}
    open_modules = ("compiler.errors.", "compiler.passes.", "compiler.steps.")
    offered = {
        f"compiler.tooling.{room.parent.name}.{alias.asname or alias.name}"
        for room in (ROOT / "compiler" / "tooling").glob("*/__init__.py")
        for node in ast.parse(room.read_text(encoding="utf-8")).body[1:]
        for alias in node.names  # A room holds nothing but its docstring and its imports.
    }
    used = {name for path in (ROOT / "explorer").rglob("*.py") for name in imports(path)}
    used = {x for x in used - public if x.startswith("compiler.")}
    assert {x for x in used if not x.startswith(open_modules)} == offered


def test_no_folder_is_a_heap():
    for folder in [*(ROOT / "compiler").rglob("*/"), *(ROOT / "explorer").rglob("*/")]:
        files = [
            x for x in folder.glob("*.*") if x.suffix in (".py", ".js") and x.stem != "__init__"
        ]
        assert len(files) <= 22, folder


@pytest.mark.parametrize(
    "package", [compiler, compiler.passes, compiler.steps, compiler.nn, explorer]
)
def test_every_public_name_is_in_the_manual(package):
    page = {compiler.nn: "numpy.md", compiler.steps: "schedules.md"}.get(package, "api.md")
    manual = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [name for name in package.__all__ if f"`{name}" not in manual] == []
    assert all(hasattr(package, name) for name in package.__all__)
