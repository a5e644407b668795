"""What a build can be asked: its loops, buffers, code and costs."""

from compiler.backend import inspection, roofline
from compiler.backend.cpu.threads import get_num_threads
from compiler.backend.cpu.workspace import Workspace
from compiler.backend.gpu import inspection as gpu_inspection
from compiler.backend.gpu.ptx import NVPTX
from compiler.backend.inspection import Cost
from compiler.backend.target import AARCH64, host
from compiler.lowering.costs import work
from compiler.lowering.counting.touches import Touches, touches
from compiler.lowering.grids import SCRATCH, WARP
from compiler.lowering.loops import LOOP, PRODUCT
from compiler.lowering.steps.names import name_of
from compiler.lowering.steps.step import extent_of, loops_in

from .buffers import buffer_charts
from .build import Build
from .grids import grid
from .nests import Node, boxes, gathers_in, lanes_here, nest
from .reading import Reader, readers
