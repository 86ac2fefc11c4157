"""The instruction sets that this processor lacks: their code is read, and run where possible."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

from armnn_neon.runtime.target import INSTRUCTION_SETS
from tests.neon.test_cache import PROGRAM
from tests.support.models import unavailable

HERE = Path(__file__).parent
ARM, X86 = "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"
AVX512 = "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni"
ADDS = r"\s(fadd|fsub|vaddps|vsubps)\s"
LAYER_TESTS = [
    HERE / f"test_{x}.py"
    for x in ("attention", "bfloat16", "blocks", "conformance", "functions", "layers", "products")
]


@pytest.mark.parametrize(
    ("target", "instructions"),
    [
        ((ARM, "cortex-a76", "+dotprod,+fullfp16"), {"float32": "fmla", "int8": "sdot"}),
        # Depthwise layers have no two rows that share weights.
        ((ARM, "neoverse-v1", "+dotprod,+i8mm,-sve"), {"float32": "fmla", "int8": "smmla|sdot"}),
        ((X86, "znver4", AVX512), {"float32": "vfmadd.*zmm", "int8": "vpdpbusd.*zmm"}),
        pytest.param(
            (ARM, "cortex-a53", "+neon"), {"float32": "fmla", "int8": "mla"}, marks=pytest.mark.slow
        ),
        pytest.param(
            (X86, "znver3", "+avx2,+fma,+f16c"),
            # Without VNNI, depthwise layers sum 8-bit products exactly in float32.
            {"float32": "vfmadd.*ymm", "int8": "(vpmaddwd|vfmadd).*ymm", "int4": "vpmaddubsw"},
            marks=pytest.mark.slow,
        ),
    ],
    ids=["neon-dot", "neon-i8mm", "avx512-vnni", "neon", "avx2"],
)
@pytest.mark.parametrize(
    "kernels", ["specialised", pytest.param("general", marks=pytest.mark.slow)]
)
def test_inner_loops_use_the_intended_instructions_and_do_not_spill(target, instructions, kernels):
    listing = subprocess.check_output([sys.executable, HERE / "assembly.py", *target, kernels])
    for layer, loops in json.loads(listing).items():
        defaults = {"int4": instructions["int8"], "float16": r"fmla\s+v\d+\.8h"}
        intended = (defaults | instructions)[layer.split()[0]]
        # Only Winograd's transforms add floats, and their 36 values fit no register file.
        sums = [x for x in loops if re.search(intended, x) and not re.search(ADDS, x)]
        if "blocks" in layer or layer.startswith("int8 depthwise"):
            sums = [x for x in loops if re.search(intended, x)]
        assert sums, f"{layer} has no loop with {intended}"
        for loop in sums:
            assert not re.search("Spill|Reload", loop), f"{layer} spills:\n{loop}"


def run_layer_tests(*command, slow=(), **environment):
    """And the comparison of general with specialised kernels, on every case of the kit."""
    both_kinds = f"{HERE / 'test_tiers.py'}::test_both_kinds_of_kernel_give_the_same_bits"
    for tests in LAYER_TESTS, [both_kinds, *slow, "-m", ""]:
        arguments = [sys.executable, *command, "-q", "--tb=short", *tests]
        assert subprocess.call(arguments, env=os.environ | environment) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "chosen", [x for x in INSTRUCTION_SETS if x.family != "arm"], ids=lambda x: x.name
)
def test_layers_with_each_set_of_x86(chosen):
    if platform.machine() != "x86_64" or not chosen.features <= host_features():
        pytest.skip("this processor lacks it")
    run_layer_tests("-m", "pytest", NUMBA_CPU_FEATURES=",".join(f"+{x}" for x in chosen.features))


def host_features():
    return {name for name, is_there in binding.get_host_cpu_features().items() if is_there}


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["max", "cortex-a76", "cortex-a53"])
def test_layers_on_emulated_arm(processor):
    """A model that does not ask for specialised kernels has only the general ones of a wheel."""
    if platform.machine() == "aarch64":
        pytest.skip("the default suite runs NEON here")
    if not shutil.which("qemu-aarch64-static"):
        unavailable("qemu-aarch64-static is missing: apt-get install qemu-user-static")
    slow = [HERE / f"test_{x}.py" for x in ("arm_depthwise", "float16", "target")]
    run_layer_tests(HERE / "emulated.py", "--kernels=wheel", processor, slow=slow)


@pytest.mark.slow
@pytest.mark.parametrize(
    "identity", ["", ",family=40,vendor=AuthenticAMD"], ids=["nocona", "unknown"]
)
def test_a_product_on_an_emulated_virtual_machine_whose_name_misleads(identity):
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64-static"):
        unavailable("it needs x86 and qemu-user-static")
    cpu = f"kvm64,+ssse3,+sse4.1,+sse4.2,+popcnt,+lahf-lm,+xsave,+avx,+avx2,+fma,+f16c{identity}"
    program = f"{PROGRAM}from armnn_neon.simd import *; print(instruction_set().name)"
    command = ["qemu-x86_64-static", "-cpu", cpu, sys.executable, "-c", program]
    value, _, name = subprocess.check_output(command, text=True).split()
    assert (value, name) == ("32.0", "avx2")
