"""The parts of a gradient check's report, and the comparisons that it is made of."""

from compiler.gradcheck.mistakes import find_mistake, swapped
from compiler.gradcheck.plain import NotRun, by_position, compare_with_python
from compiler.gradcheck.probes import Input, Probe
from compiler.gradcheck.report import Remark, Report, summary, telling
