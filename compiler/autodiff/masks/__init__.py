"""What keeps `0 * inf` out of a derivative, in both modes.

    r = np.sqrt(x)                   r_adjoint = np.where(x > 0, y_adjoint, 0)
    y = np.where(x > 0, r, 0)        x_adjoint = np.where(x > 0, 0.5 * r_adjoint / r, 0)

1. An entry that a selection discards passes nothing back. Each derivative travels with a mask
   (`formulas`, `boxes`) through ops (`patterns`) and control flow (`slots`).
2. An infinite value whose adjoint is zero passes nothing back.
3. Kinks that switch on the same value take the same side (`kinks`).

`hazards` finds where a mask could make a difference, and `masking` applies it only there. It does
so with `np.where`, which is itself a selection, so the rules hold again at the next order.
"""

from .formulas import ALL, NONE, Mask
from .hazards import Masks
from .masking import Masking

__all__ = ["ALL", "NONE", "Mask", "Masking", "Masks"]
