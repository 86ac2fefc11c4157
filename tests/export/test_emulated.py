"""Libraries for other processors, under qemu."""

import io
import platform
import re
import subprocess
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

import armnn_core as armnn
from armnn_tools.export import export
from tests.export.arm_python import ArmPython, results_of
from tests.export.libraries import arm_compiler, assert_same_bits, build, on_linux, run_runner, tool
from tests.export.models import (
    LLAMA_MAXIMA,
    LLAMAS,
    MINILM_MAXIMA,
    MINILMS,
    MODELS,
    OPEN,
    minilm_path,
    next_tokens,
    random_inputs,
    sentences,
)
from tests.support.loops import BODIES, arrays_for
from tests.support.models import model_path

pytestmark = [on_linux, pytest.mark.slow]

# Pointer authentication is very slow to emulate.
ARM_CORES = {"cortex-a53": "", "cortex-a76": "", "neoverse-v1": ",pauth=off"}
STATIC = ["-std=c99", "-static"]


def emulator(core):
    """It is conda-forge's, since Debian's has no Neoverse V1."""
    return [tool("qemu-execve-aarch64"), "-cpu", core + ARM_CORES[core]]


class Board:
    def __init__(self, core):
        self.core, self.python = core, ArmPython(emulator(core), core)

    def check(self, path, folder, calls, *, state=None, input_shapes=None, **maxima):
        """The library gives the bits of Python on that core, and about what this machine gives."""
        options = {"threads": 2, "state": state, "input_shapes": input_shapes}
        exported = export(path, folder, name="m", target=self.core, **options, **maxima)
        results = self._replayed(exported, folder, calls)
        for actual, expected in zip(
            results, self.python.results_of(path, calls, options), strict=True
        ):
            assert_same_bits(actual, expected)
        assert_close(results, results_of(path, calls, options), str(path))

    def _replayed(self, exported, folder, calls):
        source = Path(__file__).with_name("replay.c")
        program = build(source, folder, compiler=arm_compiler(), flags=STATIC)
        given = b"".join(
            np.int64([x.nbytes, *x.shape, *[0] * (8 - x.ndim)]).tobytes() + x.tobytes()
            for arrays in calls
            for x in arrays
        )
        said = io.BytesIO(subprocess.check_output([*emulator(self.core), program], input=given))

        def read(port):
            size, *shape = np.frombuffer(said.read(72), np.int64)
            return np.ndarray(shape[: len(port.sizes)], port.info.dtype, said.read(size))

        return [list(map(read, exported.outputs)) for _ in calls]


@pytest.fixture(scope="module", params=ARM_CORES)
def board(request):
    yield (board := Board(request.param))
    board.python.close()


def assert_close(results, here, name):
    """Each instruction set may round activations to 8 bits in its own way."""
    tolerance = 0.05 if re.search("quantized|dynamic_range|int[48]|q4", name) else 1e-4
    for ours, theirs in zip(chain(*results), chain(*here), strict=True):
        if ours.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs)
        assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name, board, tmp_path):
    path, (options, shapes) = model_path(name), OPEN.get(name, ({}, [None]))
    model = armnn.load(path, backends=["CpuAcc"], input_shapes=options.get("input_shapes"))
    board.check(path, tmp_path, [random_inputs(model, x) for x in shapes], **options)


@pytest.mark.parametrize("name", MINILMS)
def test_minilm(name, board, tmp_path):
    calls = [sentences((1, 1)), sentences((2, 9))]
    board.check(minilm_path(name), tmp_path, calls, **MINILM_MAXIMA)


@pytest.mark.parametrize("name", LLAMAS)
def test_a_language_model_with_its_cache(name, board, tmp_path):
    path = model_path(f"today/tiny_llama/{name}.onnx")
    model = armnn.load(path, backends=["CpuAcc"], state="auto")
    calls = [next_tokens(model, 1, *x) for x in [(0, 5), (5, 1), (6, 1), (7, 40), (47, 1)]]
    board.check(path, tmp_path, calls, state="auto", **LLAMA_MAXIMA)


@pytest.mark.parametrize("name", ["an inner loop", "a value that grows", "sizes from data"])
def test_a_loop(name, board, tmp_path):
    (path := tmp_path / "loop.onnx").write_bytes(BODIES[name].SerializeToString())
    calls = [[*arrays_for(name, *x).values()] for x in ((7, 2), (0, 3), (12, 4))]
    board.check(path, tmp_path, calls, max_size=40)


def test_the_runner(board, tmp_path):
    path = model_path("mnist_lstm_int8.tflite")
    export(path, tmp_path, target=board.core)
    build(tmp_path / "runner.c", tmp_path, compiler=arm_compiler(), flags=STATIC)
    arrays = random_inputs(armnn.load(path, backends=["CpuAcc"]))
    (expected,) = board.python.results_of(path, [arrays], {})
    assert_same_bits(run_runner(tmp_path, arrays, emulator(board.core)), expected)


@pytest.mark.parametrize(
    ("target", "processor"),
    [
        ("cortex-a76", "cortex-a53"),
        ("neoverse-v1", "cortex-a76"),
        ("avx2", "Nehalem"),
        ("avx2-vnni", "Haswell"),
        ("avx512", "Haswell"),
    ],
)
def test_an_emulated_processor_that_lacks_instructions_gets_an_error(target, processor, tmp_path):
    is_arm = processor in ARM_CORES
    if not is_arm and platform.machine() != "x86_64":
        pytest.skip("it needs a compiler for x86")
    export(model_path("mlperf_ad_int8.tflite"), tmp_path, target=target)
    runner = build(
        tmp_path / "runner.c",
        tmp_path,
        compiler=arm_compiler() if is_arm else "gcc",
        flags=["-static"],
    )
    np.save(tmp_path / "x.npy", np.zeros((1, 640), np.int8))
    qemu = emulator(processor) if is_arm else [tool("qemu-x86_64-static"), "-cpu", processor]
    done = subprocess.run(
        [*qemu, runner, tmp_path / "x.npy", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "lacks instructions" in done.stderr
