"""Real models, exported and built, give the bits that Python gives."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_tools.export import export
from tests.export.libraries import (
    Failure,
    Native,
    assert_same_bits,
    build,
    on_linux,
    run_runner,
)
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
from tests.support.models import model_path

pytestmark = on_linux
slow = pytest.mark.slow

QUICK = "mlperf_ad_int8.tflite"
LANGUAGES = [("gcc", ["-std=c99"]), ("g++", ["-x", "c++"])]


def check_runners(folder, arrays, expected):
    for compiler, flags in LANGUAGES:
        build(folder / "runner.c", folder, compiler=compiler, flags=flags)
        assert_same_bits(run_runner(folder, arrays), list(expected.values()))


@pytest.mark.parametrize(
    "name", [QUICK, *(pytest.param(x, marks=slow) for x in MODELS if x != QUICK)]
)
def test_the_runner_gives_pythons_bits(name, tmp_path):
    options, shapes = OPEN.get(name, ({}, [None]))
    export(model_path(name), tmp_path, **options)
    model = armnn.load(
        model_path(name), backends=["CpuAcc"], input_shapes=options.get("input_shapes")
    )
    for compiler, flags in LANGUAGES[: 1 if name == QUICK else 2]:
        build(tmp_path / "runner.c", tmp_path, compiler=compiler, flags=flags)
        for shape in shapes:
            arrays = random_inputs(model, shape)
            model.reset_state()
            assert_same_bits(run_runner(tmp_path, arrays), list(model.run(*arrays).values()))


@slow
@pytest.mark.parametrize("name", MINILMS)
def test_minilm(name, tmp_path):
    native = Native(minilm_path(name), tmp_path, threads=2, **MINILM_MAXIMA)
    model = armnn.load(minilm_path(name), backends=["CpuAcc"], threads=2)
    for arrays in map(sentences, [(1, 1), (1, 17), (4, 256), (3, 100)]):
        assert_same_bits(native.run(*arrays), list(model.run(*arrays).values()))
    check_runners(tmp_path, arrays, model.run(*arrays))


@slow
@pytest.mark.parametrize("name", LLAMAS)
def test_a_language_model_with_its_cache(name, tmp_path):
    path = model_path(f"today/tiny_llama/{name}.onnx")
    native = Native(path, tmp_path, threads=2, state="auto", **LLAMA_MAXIMA)
    model = armnn.load(path, backends=["CpuAcc"], threads=2, state="auto")
    longest = 100 if "genai" in name else 300
    for batch, counts in (1, [5, 1, 1, 120, 128, 1, 1, 3]), (2, [1, 1, 9]):
        past = 0
        for count in (x for x in counts if past + x <= longest):
            arrays = next_tokens(model, batch, past, count)
            if "genai_int4" not in name:  # Its GatherBlockQuantized gives zeros for such a token.
                with pytest.raises(Failure, match=r"BAD_DATA.*index 1000000 is out of range"):
                    native.run(arrays[0] * 0 + 10**6, *arrays[1:])
            assert_same_bits(native.run(*arrays), list(model.run(*arrays).values()))
            past += count
        with pytest.raises(Failure, match=r"OVER_LIMIT.*has size 129; it may have 1 to 128"):
            native.run(*next_tokens(model, batch, past, 129))
        with pytest.raises(Failure, match="BAD_SHAPE"):
            native.run(*next_tokens(model, 3 - batch, past, 1))
        native.reset_state()
        model.reset_state()
    check_runners(tmp_path, prompt := next_tokens(model, 1, 0, 5), model.run(*prompt))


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
