"""Kokoro against ONNX Runtime, on either side of the step that cannot be compared.

It takes the phase of a spectrum's empty bins, which turns a difference of 2e-7 into one of order 1.
"""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

from tests.support.backends import load_on
from tests.support.onnx_models import declared, distance, onnx_runtime

pytestmark = pytest.mark.slow


def kokoro(file):
    return onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{file}"))


def phrase(length):
    tokens = np.random.default_rng(length).integers(1, 150, (1, length))
    style, speed = np.zeros((1, 256), np.float32), np.ones(1, np.float32)
    return {"input_ids": tokens, "style": style, "speed": speed}


def only(model, operator):
    (node,) = (x for x in model.graph.node if x.op_type == operator)
    return node


def with_output(model, name):
    model.graph.output.append(onnx.ValueInfoProto(name=name))
    return model


def test_the_spectrum_and_the_sound_that_is_made_of_it(backend):
    model, feeds = kokoro("model.onnx"), phrase(8)
    spectrum = (transform := only(model, "STFT")).output[0]
    sound, expected = onnx_runtime(with_output(model, spectrum))(feeds)
    with load_on(backend, model.SerializeToString()) as whole:
        own_sound, found = whole.run(feeds).values()
    assert own_sound.shape == sound.shape
    assert np.isfinite(own_sound).all()
    # The signal is sines of arguments up to 2,000, so a relative error of 1e-5 in those gives this.
    assert distance(found, expected) <= 0.02

    model.graph.node.remove(transform)
    model.graph.input.append(declared(spectrum, expected.shape))
    with load_on(backend, model.SerializeToString()) as rest:
        assert distance(rest.run(feeds | {spectrum: expected})["waveform"], sound) <= 1e-4


def test_quantized_durations_are_as_near_the_float_ones_as_onnx_runtime_s(backend):
    models = kokoro("model.onnx"), kokoro("model_quantized.onnx")
    durations, phrases = only(models[0], "Round").input[0], [*map(phrase, (6, 9, 12, 15))]
    exact, theirs = (
        np.hstack([oracle(feeds)[1] for feeds in phrases])
        for oracle in (onnx_runtime(with_output(x, durations)) for x in models)
    )
    with load_on(backend, models[1].SerializeToString()) as model:
        sounds, ours = zip(*(model.run(feeds).values() for feeds in phrases))
    assert distance(np.hstack(ours), exact) <= 1.2 * distance(theirs, exact)
    assert all(np.isfinite(sound).all() and sound.std() > 0 for sound in sounds)
