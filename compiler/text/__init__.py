"""A module as Python text, and back."""

from ..ir.module import DISPLAYS
from . import pickling  # noqa: F401  (it tells `pickle` how)
from .listing import list_module

DISPLAYS["listing"] = list_module
