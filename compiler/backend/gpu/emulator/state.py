"""The records that the emulator's machine code and its Python share."""

from compiler.backend.llvm.builder import I64, PTR, pointer

# One for each launch.
MACHINE = {
    "arguments": pointer(I64),
    "shadows": pointer(PTR),  # one for each array that is watched, or null
    "frames": pointer(I64),  # of the block's threads, one after another
    "frame_words": I64,
    "threads": I64,
    "shared": PTR,
    **dict.fromkeys(["blocks.x", "blocks.y", "blockIdx.x", "blockIdx.y", "blockIdx.z"], I64),
    # An epoch is the time between two barriers. They are counted through all the blocks.
    "epoch": I64,
    "first_epoch": I64,  # of the block that is running
    "first_epochs": pointer(I64),  # of each block so far
    "trace": pointer(I64),  # if not null: for each access and thread, a count and some elements
    "finding": I64,
    **dict.fromkeys(["access", "other_access", "element", "size"], I64),  # about the finding
    "nowhere": I64,  # what a stray access touches in place of its element
}
# One for each thread, followed by the values that it keeps while others run.
FRAME = {
    "machine": PTR,
    **dict.fromkeys(["number", "threadIdx.x", "threadIdx.y", "threadIdx.z"], I64),
    "waits_at": I64,  # 0 before the start and after the end; a shuffle is odd, a barrier even
    **dict.fromkeys(["offered", "distance", "received"], I64),  # of a shuffle
}

# The more that one says, the higher its number.
UNSET, RACE, STRAY, DIVERGENCE = range(1, 5)

ACCESSES = ("read", "write", "atomic")
# An access is remembered in one word: its epoch, its thread, and its site in the kernel.
THREAD_BITS, SITE_BITS = 10, 20
# An element remembers its last write, two reads by different threads, and two atomic updates.
SLOTS = {"write": (0,), "read": (1, 2), "atomic": (3, 4)}
SHADOW_WORDS = 5
TRACE_DEPTH = 8
