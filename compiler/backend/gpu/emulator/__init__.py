"""A GPU's kernels on the CPU: the same emitter writes them, with five primitives exchanged.

threads    a kernel as a function that can stop at a barrier or a shuffle, and go on later
scheduler  runs the threads of a block in turn, and keeps its barriers and shuffles
shadow     checks each access, and remembers who made it
findings   what it caught, in words
machine    the device that the host sees
"""

from .machine import Emulator

__all__ = ["Emulator"]
