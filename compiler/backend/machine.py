"""What the operating system allows this process: cores, memory and stack.

On a shared server, a control group may allow far less than the machine has, and so may each of
the groups above it. A process that takes more memory than that is killed without a word.
"""

import ctypes
import functools
import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path


def available_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, or fewer if its container has a CPU limit."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [allowed or 1]
    for group in _groups("cpu", root):
        old = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        words = (_read(group / "cpu.max") or old).split()
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            # Rounded down: threads that overdraw a quota are all stopped until its next period.
            counts.append(math.floor(int(words[0]) / int(words[1])))
    return max(1, min(counts))


@functools.cache
def total_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or the container's if that is less."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its own size, and then the total
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(limit for _, limit in _memory_limits(root))])


def free_memory(root: Path = Path("/")) -> int:
    """What is not in use just now. Only Linux tells; the others swap where Linux would kill."""
    sizes = [total_memory(root)]
    if (kilobytes := _entry(root / "proc/meminfo", "MemAvailable:")) is not None:
        sizes.append(1024 * kilobytes)
    for group, limit in _memory_limits(root):
        # Not all that the group is charged for, since cached files make room when they must.
        sizes.append(limit - (_entry(group / "memory.stat", "anon|total_rss") or 0))
    return max(min(sizes), 0)


def memory_limit() -> int:
    """How much more a call may take just now. A MemoryError is better than being killed."""
    return free_memory() * 7 // 8


@functools.cache
def _memory_limits(root: Path) -> list[tuple[Path, int]]:
    found = []
    for group in _groups("memory", root):
        text = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if text.isdecimal() and int(text) < 1 << 62:
            found.append((group, int(text)))
    return found


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's control groups and their ancestors."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        # Version 1 has a tree for each controller, and version 2 names none.
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _entry(path: Path, name: str) -> int | None:
    match = re.search(rf"^(?:{name})\s+(\d+)", _read(path), re.MULTILINE)
    return int(match[1]) if match else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


_thread = threading.local()


def stack() -> range:
    """The addresses of this thread's stack. It grows downwards."""
    if not hasattr(_thread, "stack"):
        _thread.stack = _ask_for_stack()
    return _thread.stack


def _ask_for_stack() -> range:
    low, high, size = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_size_t()
    if sys.platform == "win32":
        ctypes.windll.kernel32.GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(high))
        return range(low.value + (16 << 10), high.value)  # above the guard pages
    system = ctypes.CDLL(None)
    system.pthread_self.restype = ctypes.c_size_t
    thread = ctypes.c_size_t(system.pthread_self())
    if sys.platform == "darwin":
        system.pthread_get_stackaddr_np.restype = ctypes.c_size_t
        system.pthread_get_stacksize_np.restype = ctypes.c_size_t
        top = system.pthread_get_stackaddr_np(thread)
        return range(top - system.pthread_get_stacksize_np(thread), top)
    attributes = (ctypes.c_int64 * 32)()
    if system.pthread_getattr_np(thread, attributes) == 0:
        system.pthread_attr_getstack(attributes, ctypes.byref(low), ctypes.byref(size))
        system.pthread_attr_destroy(attributes)
    return range(low.value, low.value + size.value)
