"""A small Llama in the five forms that optimum and ONNX Runtime's model builder write."""

import functools
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.support.backends import load_on
from tests.support.models import ROOT, model_path
from tests.support.onnx_models import distance, onnx_runtime
from tests.support.open_sizes import programs_made

# Each form, and the one with float weights that it stands for.
FORMS = {
    "optimum/model.onnx": "optimum/model.onnx",
    "optimum/model_int8.onnx": "optimum/model.onnx",
    "optimum/model_q4.onnx": "optimum/model.onnx",
    "genai_fp32/model.onnx": "genai_fp32/model.onnx",
    "genai_int4/model.onnx": "genai_fp32/model.onnx",
}
STATE = {
    f"past_key_values.{layer}.{part}": f"present.{layer}.{part}"
    for layer in range(2)
    for part in ("key", "value")
}


def logits_of(run, form):
    """Of prompts and single tokens. `run(feeds, cache)` gives the outputs by name."""
    generator, past, logits = np.random.default_rng(0), 0, []
    cache = dict.fromkeys(STATE, np.zeros((1, 2, 0, 16), np.float32))
    for count in 9, 1, 1, 6, 1:
        feeds = {
            "input_ids": generator.integers(0, 256, (1, count)),
            "attention_mask": np.ones((1, past + count), np.int64),
        }
        if "optimum" in form:
            feeds["position_ids"] = np.arange(past, past + count)[None]
        results = run(feeds, cache)
        cache = {name: results.get(output) for name, output in STATE.items()}
        logits.append(results["logits"])
        past += count
    return np.concatenate(logits, 1)


@functools.cache
def logits_of_peer(form):
    path = model_path(f"today/tiny_llama/{form}")
    peer = onnx_runtime(str(path))
    names = [x.name for x in onnx.load(path, load_external_data=False).graph.output]
    return logits_of(lambda feeds, cache: dict(zip(names, peer(feeds | cache))), form)


@pytest.mark.parametrize("stateful", [False, True], ids=["passed", "state"])
@pytest.mark.parametrize("form", FORMS)
def test_one_program_reads_a_prompt_and_decodes(form, stateful, backend):
    """Runtimes round activations in their own ways, so each is measured from the float model."""
    path = model_path(f"today/tiny_llama/{form}")
    state = STATE if stateful else None
    with programs_made() as programs, load_on(backend, path, state=state) as model:
        ours = logits_of(lambda feeds, cache: model.run(feeds if stateful else feeds | cache), form)
    exact = logits_of_peer(FORMS[form])
    assert distance(ours, exact) < 1.2 * distance(logits_of_peer(form), exact) + 1e-5
    assert programs == [{}]


def test_a_sliding_cache_starts_empty_and_grows_to_its_window(backend):
    """The model builder writes such caches for Gemma, Mistral and gpt-oss."""
    form, window = "genai_fp32/model.onnx", 10
    file = onnx.load(model_path(f"today/tiny_llama/{form}"))

    def serialized_with(name, value):
        for node in file.graph.node:
            if node.op_type == "GroupQueryAttention":
                attributes = [x for x in node.attribute if x.name != name]
                node.ClearField("attribute")
                node.attribute.extend([*attributes, onnx.helper.make_attribute(name, value)])
        return file.SerializeToString()

    peer = onnx_runtime(serialized_with("local_window_size", window))
    names = [x.name for x in file.graph.output]
    expected = logits_of(lambda feeds, cache: dict(zip(names, peer(feeds | cache))), form)
    with load_on(backend, serialized_with("sliding_window_cache", 1), state=STATE) as model:
        assert distance(logits_of(lambda feeds, _: model.run(feeds), form), expected) < 1e-5
        assert {x.shape[2] for x in model.state.values()} == {window}


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--quantized"]], ids=["float", "quantized"])
def test_transcription_example(options):
    command = [sys.executable, ROOT / "examples" / "transcribe.py", model_path("inputs/speech.wav")]
    assert "home late tomorrow" in subprocess.check_output([*command, *options], text=True)
