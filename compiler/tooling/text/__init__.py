"""The expression printer. A `Formula` is an `Expr` with names, and `Words` has those names."""

from compiler.text.expressions import Expr, leaf, number
from compiler.text.formulas import Formula, shorten
from compiler.text.statements import WIDTH, Statements, is_library_loop

from .words import Words, type_text, without_np
