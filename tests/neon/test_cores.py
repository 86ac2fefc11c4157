"""The default number of threads, on machines and in containers that a folder stands in for."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from armnn_core import Limits
from armnn_core import machine as system
from armnn_neon.compiler import workers
from armnn_neon.runtime import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's files")

VERSION_2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
VERSION_1 = "37 36 0:33 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
RK3588 = [414] * 4 + [1024] * 4


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def make(files, allowed=range(64)):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(system, "ROOT", tmp_path)
        monkeypatch.setattr("os.sched_getaffinity", lambda process: set(allowed))

    caches = cores._default_threads, system.memory
    for cached in caches:
        cached.cache_clear()
    yield make
    for cached in caches:
        cached.cache_clear()


def version_2(group, limits):
    files = {f"sys/fs/cgroup/{folder}/cpu.max": text for folder, text in limits.items()}
    return files | {"proc/self/cgroup": f"0::{group}", "proc/self/mountinfo": VERSION_2}


def version_1(quota):
    return {
        "proc/self/cgroup": "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/",
        "proc/self/mountinfo": VERSION_1,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": quota,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
    }


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 64),
        (version_2("/", {"": "200000 100000"}), 2),
        (version_2("/", {"": "max 100000"}), 64),
        (version_2("/", {"": "25000 100000"}), 1),
        (version_2("/", {"": "125000 50000"}), 3),
        (version_2("/", {"": "9900000 100000"}), 64),
        (version_2("/pod/app", {"pod": "400000 100000", "pod/app": "max 100000"}), 4),
        (version_2("/pod/app", {"pod": "400000 100000", "pod/app": "300000 100000"}), 3),
        (version_1(300000), 3),
        (version_1(-1), 64),
    ],
)
def test_the_default_is_within_the_quota_and_a_wish_is_not(machine, files, threads):
    machine(files)
    assert [cores.thread_count(wish) for wish in (None, 8, 100)] == [threads, 8, 64]


@pytest.mark.parametrize(
    ("capacities", "allowed", "threads", "slowdowns"),
    [
        ([1024] * 8, {0, 5, 6}, 3, {}),
        (RK3588, range(8), 4, dict.fromkeys(range(4), 3)),
        (RK3588, range(4), 4, {}),
        ([250, 250, 800, 800, 1024], range(5), 3, {0: 5, 1: 5}),
    ],
)
def test_the_default_counts_the_fast_cores(machine, capacities, allowed, threads, slowdowns):
    files = {f"sys/devices/system/cpu/cpu{i}/cpu_capacity": x for i, x in enumerate(capacities)}
    machine(files, allowed)
    assert (cores.thread_count(None), cores.slowdowns()) == (threads, slowdowns)
    assert cores.thread_count(8) == len(allowed)


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"sys/fs/cgroup/app.slice/web/memory.max": 400 << 20}, 400 << 20),
        ({"sys/fs/cgroup/app.slice/memory.max": 300 << 20}, 300 << 20),
        ({"sys/fs/cgroup/app.slice/web/memory.high": 200 << 20}, 200 << 20),
        (
            {
                "proc/self/cgroup": "4:memory:/web\n0::/",
                "proc/self/mountinfo": "3 2 0:3 / /sys/fs/cgroup/memory rw - cgroup cgroup memory",
                "sys/fs/cgroup/memory/web/memory.limit_in_bytes": 100 << 20,
            },
            100 << 20,
        ),
    ],
)
def test_the_memory_limit_is_that_of_the_cgroup_or_one_above(machine, files, limit):
    unlimited = {"sys/fs/cgroup/memory.max": "max", "sys/fs/cgroup/other/memory.max": 1}
    machine(version_2("/app.slice/web", {}) | unlimited | files)
    assert system.memory() == limit
    assert Limits().max_tensor_bytes == limit // 2
    assert workers.affordable_processes() <= 0


@pytest.mark.parametrize(
    ("levels", "threads"),
    [
        ({"Super": 6, "Performance": 12}, 18),
        ({"Performance": 8, "Efficiency": 4}, 8),
        ({"Super": 4, "Efficiency": 6}, 4),
        ({}, 64),
    ],
)
def test_apples_cores_count_unless_they_are_for_efficiency(machine, monkeypatch, levels, threads):
    known = {"hw.nperflevels": bytes([len(levels), 0, 0, 0])}
    for level, (name, count) in enumerate(levels.items()):
        known[f"hw.perflevel{level}.name"] = name.encode() + b"\0"
        known[f"hw.perflevel{level}.logicalcpu"] = bytes([count, 0, 0, 0])
    machine({})
    monkeypatch.setattr(cores, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(cores, "sysctl", lambda name: known.get(name, b""))
    assert cores.thread_count(None) == threads


def test_android_has_linuxs_files(machine, monkeypatch):
    machine(
        {f"sys/devices/system/cpu/cpu{i}/cpu_capacity": x for i, x in enumerate(RK3588)}, range(8)
    )
    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="android"))
    assert cores.thread_count(None) == 4


ON_SLOW_CORES = """
import os
from armnn_neon.runtime import cores
cores.slowdowns = lambda: dict.fromkeys(os.sched_getaffinity(0), 4)
from tests.neon.test_threads import threads_that_ran
assert threads_that_ran(tasks=4, runs=300) == 1
assert threads_that_ran(tasks=64, runs=20000) == 2
"""


def test_a_worker_on_a_slow_core_takes_only_tasks_that_nobody_will_wait_for(pytestconfig):
    subprocess.run([sys.executable, "-c", ON_SLOW_CORES], cwd=pytestconfig.rootpath, check=True)
