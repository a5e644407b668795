"""Calls of Python from compiled code: a user's function, LAPACK, a random draw or a `print`.

calls.py has the op, arguments.py what it passes, and runs.py what happens when it runs. draws.py,
outputs.py and clocks.py are the callees that the compiler brings. spelling.py writes a call as
plain Python, and scripts.py writes the straight code that makes a call quick.
"""

from . import clocks  # noqa: F401  (it names its callees)
from .calls import call_external, external, has_ordered, is_ordered
from .runs import Callee, named

__all__ = ["Callee", "call_external", "external", "has_ordered", "is_ordered", "named"]
