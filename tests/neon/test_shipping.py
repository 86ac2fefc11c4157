"""The general kernels that come with the package. tests/test_installs.py builds real wheels."""

import pickle
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import pytest

from armnn_neon.compiler import layout, library, shipped, shipping
from armnn_neon.runtime.target import Processor, host, targeting
from armnn_neon.simd.tracing import trace
from tests.neon.test_cache import PROGRAM, outcome, start

WITHOUT_THE_CORE = """
import sys
sys.modules["armnn_core"] = None
from armnn_neon.compiler import shipping
for machine in "x86_64", "aarch64":
    for target in shipping.processors("linux", machine):
        print(target.instruction_set.name, len(shipping.own_symbols(target)))
"""
SHIPPED = """
import pathlib, sys
sys.modules["llvmlite"] = None
from armnn_neon.compiler import shipped
shipped.FOLDER = pathlib.Path({folder!r})
"""


def test_the_build_needs_no_core_and_its_set_of_kernels_stays_small():
    """Three minutes on two cores compile about 3,500."""
    lines = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_CORE], text=True)
    counts = {name: int(count) for name, count in map(str.split, lines.splitlines())}
    assert len(counts) == 8
    assert sum(count for name, count in counts.items() if "neon" not in name) < 3000


@pytest.mark.parametrize(
    ("machine", "name", "extra"),
    [
        ("x86_64", "avx512-vnni", "avx512bf16"),
        ("aarch64", "neon-i8mm", "bf16"),
        ("aarch64", "neon", "fullfp16"),
    ],
)
def test_the_kernels_of_optional_instructions_are_shipped_and_compile(machine, name, extra):
    target = Processor.of("linux", machine, name)
    equipped = replace(target, features=target.features | {extra})
    further = shipping._listed(equipped).keys() - shipping._listed(target).keys()
    assert further <= set(shipping.own_symbols(target))
    assert shipping._compiled(target, min(x for x in further if "gemv" in x)).code


def test_shipped_kernels_need_no_llvm_and_no_cache(tmp_path):
    wanted = []
    with mock.patch.object(
        layout, "images_of", lambda x, _: wanted.extend(x) or library.images_of(x)
    ):
        exec(PROGRAM, {})
    images = dict(zip((x.symbol for x in wanted), library.images_of(wanted)))
    for target in shipped.lineage(host()):
        (tmp_path / shipped.file_name(target)).write_bytes(pickle.dumps(("stamp", images)))
    (tmp_path / "file").touch()
    before = SHIPPED.format(folder=str(tmp_path))
    assert outcome(start(tmp_path / "file", before=before)) == "cached"


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_kernel_that_two_sets_share_is_the_same_code_in_both(machine):
    def traced(target, symbol):
        with targeting(target):
            return str(trace(shipping._listed(target)[symbol].body, symbol))

    for target in shipping.processors("linux", machine):
        _, *simpler = shipped.lineage(target)
        for other in simpler[:1]:
            for symbol in shipping._listed(target).keys() & shipping._listed(other).keys():
                assert traced(target, symbol) == traced(other, symbol), symbol
