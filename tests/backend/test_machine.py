"""The limits that a container sets, read from a made-up file system."""

import os

import numpy as np
import pytest

import compiler as C
from compiler.backend import machine
from compiler.backend.cpu import workspace


def write_system(root, groups, files, meminfo=""):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": groups, "proc/meminfo": meminfo}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("4:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16),
    ],
)
def test_a_containers_limit_is_respected(groups, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert machine.available_cores(write_system(tmp_path, groups, files)) == cores


@pytest.mark.parametrize(
    ("groups", "files", "free"),
    [
        ("0::/", {"memory.max": "max"}, 102_400),
        ("0::/", {"memory.max": "9000", "memory.stat": "anon 2000\nfile 6000"}, 7000),
        ("0::/a/b", {"a/memory.max": "5000", "a/b/memory.max": "8000"}, 5000),
        ("4:memory:/x", {"memory/x/memory.limit_in_bytes": "6000"}, 6000),
        (
            "4:memory:/x",
            {"memory/memory.limit_in_bytes": "6000", "memory/memory.stat": "rss 1\ntotal_rss 500"},
            5500,
        ),
    ],
)
def test_free_memory_is_the_least_that_any_limit_leaves(groups, files, free, tmp_path):
    meminfo = "MemTotal:  800 kB\nMemAvailable:  100 kB"
    assert machine.free_memory(write_system(tmp_path, groups, files, meminfo)) == free


def test_an_endless_tape_stops_at_what_is_free_now(monkeypatch):
    def endless(x, limit):
        while x[0] < limit:
            x = np.sin(x) + 0.1
        return x.sum()

    gradient = C.grad(endless)
    monkeypatch.setattr(workspace, "LIMIT_SECONDS", 0)
    gradient(np.zeros(1000), 0.5)  # Its workspace is made while there is plenty.
    monkeypatch.setattr(workspace, "memory_limit", lambda: 1 << 20)
    gradient(np.zeros(1000), 0.5)
    with pytest.raises(MemoryError):
        gradient(np.zeros(1000), 5.0)
