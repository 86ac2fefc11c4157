"""Real models, exported and built, give the bits that Python gives."""

import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

import armnn_core as armnn
from armnn_tools.export import export
from tests.export.libraries import (
    Failure,
    Native,
    arm_compiler,
    assert_same_bits,
    build,
    on_linux,
    run_runner,
    tool,
)
from tests.support.models import FOLDER, model_path

pytestmark = on_linux
slow = pytest.mark.slow

MODELS = [
    str(path.relative_to(FOLDER))
    for path in sorted(FOLDER.rglob("*"))
    if path.suffix in (".onnx", ".tflite")
    and not {"tiny_llama", "unsupported_edgetpu"} & {*path.parts, path.stem}
]
QUICK = "mlperf_ad_int8.tflite"
# For the models whose open sizes are more than a batch: the options, and the first input's shapes.
OPEN = {
    "ppocr_v4_rec_float.onnx": (
        {"input_shapes": {"x": (None, 3, 48, None)}, "max_size": 400},
        [(1, 3, 48, 320), (1, 3, 48, 37)],
    ),
    "today/silero_vad_sequence.onnx": ({"max_size": 40}, [(40, 576), (1, 576)]),
    "mlperf_resnet8_float.tflite": ({"max_size": 70}, [(n, 32, 32, 3) for n in (1, 2, 67)]),
}
LLAMAS = [
    "optimum/model",
    "optimum/model_int8",
    "optimum/model_q4",
    "genai_fp32/model",
    "genai_int4/model",
]


def random_inputs(model, first_shape=None):
    random, arrays = np.random.default_rng(0), []
    for info in model.inputs.values():
        shape = (not arrays and first_shape) or [size or 1 for size in info.shape]
        values = random.random(shape) * (1 if info.dtype.kind == "f" else 100)
        arrays.append(values.astype(info.dtype))
    return arrays


@pytest.mark.parametrize(
    "name", [QUICK, *(pytest.param(x, marks=slow) for x in MODELS if x != QUICK)]
)
def test_the_runner_gives_pythons_bits(name, tmp_path):
    options, shapes = OPEN.get(name, ({}, [None]))
    export(model_path(name), tmp_path, **options)
    model = armnn.load(
        model_path(name), backends=["CpuAcc"], input_shapes=options.get("input_shapes")
    )
    languages = [("gcc", ["-std=c99"]), ("g++", ["-x", "c++"])]
    for compiler, flags in languages[: 1 if name == QUICK else 2]:
        build(tmp_path / "runner.c", tmp_path, compiler=compiler, flags=flags)
        for shape in shapes:
            arrays = random_inputs(model, shape)
            model.reset_state()
            assert_same_bits(run_runner(tmp_path, arrays), list(model.run(*arrays).values()))


@slow
@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_minilm(name, tmp_path):
    if not (folder := os.environ.get("ARMNN_MINILM")):
        pytest.skip("ARMNN_MINILM names the folder with the ONNX files of all-MiniLM-L6-v2")
    path, random = Path(folder, f"{name}.onnx"), np.random.default_rng(0)
    native = Native(path, tmp_path, threads=2, max_size=256, max_sizes={"batch_size": 4})
    model = armnn.load(path, backends=["CpuAcc"], threads=2)
    for shape in (1, 1), (1, 17), (4, 256), (3, 100):
        arrays = (
            random.integers(0, 30000, shape),
            random.integers(0, 2, shape) | 1,
            np.zeros(shape, int),
        )
        assert_same_bits(native.run(*arrays), list(model.run(*arrays).values()))


@slow
@pytest.mark.parametrize("name", LLAMAS)
def test_a_language_model_with_its_cache(name, tmp_path):
    path, random = model_path(f"today/tiny_llama/{name}.onnx"), np.random.default_rng(0)
    maxima = {"max_size": 300, "max_sizes": {"batch_size": 2, "sequence_length": 128}}
    native = Native(path, tmp_path, threads=2, state="auto", **maxima)
    model = armnn.load(path, backends=["CpuAcc"], threads=2, state="auto")

    def feeds(batch, past, count):
        positions = np.tile(np.arange(past, past + count) % 100, (batch, 1))
        given = (
            random.integers(0, 50, (batch, count)),
            np.ones((batch, past + count), int),
            positions,
        )
        return given[: len(model.inputs)]

    longest = 100 if "genai" in name else 300
    for batch, counts in (1, [5, 1, 1, 120, 128, 1, 1, 3]), (2, [1, 1, 9]):
        past = 0
        for count in (x for x in counts if past + x <= longest):
            arrays = feeds(batch, past, count)
            if "genai_int4" not in name:  # Its GatherBlockQuantized gives zeros for such a token.
                with pytest.raises(Failure, match=r"BAD_DATA.*index 1000000 is out of range"):
                    native.run(arrays[0] * 0 + 10**6, *arrays[1:])
            assert_same_bits(native.run(*arrays), list(model.run(*arrays).values()))
            past += count
        with pytest.raises(Failure, match=r"OVER_LIMIT.*has size 129; it may have 1 to 128"):
            native.run(*feeds(batch, past, 129))
        with pytest.raises(Failure, match="BAD_SHAPE"):
            native.run(*feeds(3 - batch, past, 1))
        native.reset_state()
        model.reset_state()


@slow
def test_declared_state_is_kept_and_reset(tmp_path):
    path, random = model_path("today/wake_word_streaming_int8.tflite"), np.random.default_rng(0)
    native, model = Native(path, tmp_path), armnn.load(path, backends=["CpuAcc"], threads=1)
    seen = set()
    for step in range(600):
        frames = random.integers(-128, random.integers(-100, 128), (1, 3, 40), np.int8)
        assert_same_bits(outputs := native.run(frames), list(model.run(frames).values()))
        seen.add(outputs[0].item())
        if step % 50 == 49:
            native.reset_state()
            model.reset_state()
    assert len(seen) > 1


ARM_CORES = {"cortex-a53": "cortex-a53", "cortex-a76": "cortex-a76", "neoverse-v1": "max,pauth=off"}


def emulator(core):
    return [tool("qemu-aarch64-static"), "-cpu", ARM_CORES[core]]


@slow
@pytest.mark.parametrize("core", ARM_CORES)
@pytest.mark.parametrize(
    "name",
    ["mobilenet_v2_224_int8.tflite", "mnist_lstm_int8.tflite", "mlperf_resnet8_float.tflite"],
)
def test_on_emulated_arm(name, core, tmp_path):
    """Integers are the same on every processor."""
    export(model_path(name), tmp_path, target=core, max_size=3)
    build(tmp_path / "runner.c", tmp_path, compiler=arm_compiler(), flags=["-std=c99", "-static"])
    model = armnn.load(model_path(name), backends=["CpuAcc"])
    arrays = random_inputs(model)
    for ours, theirs in zip(
        run_runner(tmp_path, arrays, emulator(core)), model.run(*arrays).values(), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * (ours.dtype.kind == "f"), rtol=0)


@slow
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
