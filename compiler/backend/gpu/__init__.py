"""From a module of launches to PTX, and running it: on a GPU, or thread by thread on the CPU.

kernel      one launch as an LLVM function; `loops` and `totals` write its loops
ptx         the five things that only a GPU can do, as NVIDIA's intrinsics
program     all the kernels of a module, as one text
host        the code between the launches; `memory` is its workspace
native      the callable, which captures a run and replays it
driver      a real device, through NVIDIA's driver; `crosscheck` holds it against the CPU
emulator/   the same kernels with the CPU as their device, and a watch on every access
sass        what NVIDIA's assembler makes of the PTX
inspection  what the explorer shows: each kernel's code, and who touches what
"""
