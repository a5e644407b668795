"""See how a NumPy function is differentiated and compiled, in a notebook.

from explorer import explore
explore(lambda x: np.sum(np.tanh(x) ** 2), np.ones(3))
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .watching.widget import watch
    from .widget import Explorer, compare, explore

__all__ = ["Explorer", "compare", "explore", "watch"]
_MODULES = dict.fromkeys(__all__, ".widget") | {"watch": ".watching.widget"}


# On first use, so that `adjoint-explorer check` still starts when a dependency is broken.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'explorer' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)


if "IPython" in sys.modules:
    importlib.import_module(".magic", __name__).register_magic()
