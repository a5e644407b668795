"""`%%explore` runs a cell, and then explores the call on its first line.

    %%explore loss(w, x, wrt="w")
    def loss(w, x): ...

With nothing after it, it explores the cell's last function, whose annotations give the types.
"""

from __future__ import annotations

import ast

from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.magic import no_var_expand

import explorer

USAGE = "Write the call to explore on the first line, as in `%%explore f(x, y)`."


def register_magic() -> None:
    if shell := get_ipython():
        shell.register_magic_function(explore_cell, "cell", "explore")


@no_var_expand
def explore_cell(line: str, cell: str) -> explorer.Explorer:
    """Runs the cell and explores a call, which takes the keywords of `explore` too.

    %%explore loss(w, x, wrt="w", stage="Fuse")
    """
    shell = get_ipython()
    assert shell is not None
    running = shell.displayhook.exec_result
    above = _blank_lines(running.info.raw_cell) if running else ""
    # Each line keeps its number in the cell, so that errors and the Source pane quote it rightly.
    text = f"{above}{_checked(line)}\n{_blank_lines(cell)}{shell.transform_cell(cell)}"
    number = running.execution_count if running else shell.execution_count
    name = shell.compile.cache(text, number, raw_code=text)
    statements = shell.compile.ast_parse(text, name).body
    target = statements.pop(0).value if line.strip() else _last_function(statements)
    call = target if isinstance(target, ast.Call) else ast.Call(target, [], [])
    # f(x, wrt="x") becomes explore(f, x, wrt="x").
    call.func, call.args = ast.Name("__explore__", ast.Load()), [call.func, *call.args]
    expression = ast.fix_missing_locations(ast.Expression(call))
    # The shell's compiler has the notebook's `__future__` imports, and not this file's.
    exec(shell.compile(ast.Module(statements, []), name, "exec"), shell.user_ns)
    code = shell.compile(expression, name, "eval")
    return eval(code, shell.user_ns, {"__explore__": explorer.explore})


def _blank_lines(text: str) -> str:
    """Those at the start, which IPython drops."""
    return "\n" * text[: len(text) - len(text.lstrip())].count("\n")


def _checked(line: str) -> str:
    try:
        ast.parse(line.strip() or "None", mode="eval")
    except SyntaxError:
        raise UsageError(USAGE) from None
    return line.strip()


def _last_function(statements: list[ast.stmt]) -> ast.expr:
    names = [node.name for node in statements if isinstance(node, ast.FunctionDef)]
    if not names:
        raise UsageError(f"The cell defines no function. {USAGE}")
    return ast.Name(names[-1], ast.Load())
