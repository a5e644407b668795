"""The gradient as a person writes it, from the adjoint that `Gradient` really made.

    translate     one line for each binding, in Python's loops and branches
    expand        temporaries go back into expressions, and the backward ones are simplified
    merge, share  a name stays only where it makes the whole shorter
    tapes         a loop saves what the simplified formulas read
    storage       writes happen in place, and a variable keeps its name where that is safe
    source, equations

The identities are in `arithmetic`, `layout` and `shifts`. They hold for real numbers, not for
floats, so nothing here is ever compiled.
"""

from .derivation import Derivation, derive, derive_stage

__all__ = ["Derivation", "derive", "derive_stage"]
