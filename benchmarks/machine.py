"""What this machine is, for the heading of a benchmark's results."""

import platform
import re
from pathlib import Path

from compiler.backend.cpu import threads
from compiler.backend.target import host


def describe() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = model[1] if model else platform.processor()
    vectors = f"{host().cpu}, {8 * host().vector_bytes}-bit vectors"
    return f"{name} ({vectors}), {threads.get_num_threads()} threads, {platform.system()}"
