"""Published models against LiteRT, on every backend."""

import copy
import functools
from fnmatch import fnmatch

import numpy as np
import pytest
from PIL import Image

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.litert import LiteRT, ModelWriter, relative_distance, schema, steps_apart
from tests.support.models import model_names, model_path

MODELS = [name for name in model_names("*.tflite") if not name.startswith("unsupported")]
INTEGER_MODELS = [name for name in MODELS if "int8" in name or "int16" in name]
FLOAT_MODELS = set(MODELS) - {*INTEGER_MODELS, "mlperf_kws_float.tflite"}  # That is dynamic range.
# LiteRT's own kernel sets differ by 0.3 on this model, so three times that would allow anything.
NOISY_DETECTOR = "ssd_mobilenet_v3_int8.tflite"
# Our backends may round these differently, by one step.
INEXACT = {"SOFTMAX", "RESIZE_BILINEAR", "UNIDIRECTIONAL_SEQUENCE_LSTM"}


@functools.cache
def read(name):
    return model_path(name).read_bytes()


def picture(file, info):
    """As the model takes it: the bytes themselves, or the range from -1 to 1."""
    _, height, width, channels = info.shape
    image = Image.open(model_path(f"inputs/{file}")).convert("RGB" if channels == 3 else "L")
    pixels = np.asarray(image.resize((width, height), Image.BILINEAR)).reshape(info.shape)
    if info.dtype == np.float32:
        return pixels / np.float32(127.5) - 1
    return (pixels.astype(np.int32) + np.iinfo(info.dtype).min).astype(info.dtype)


def digit(label, info):
    grey = np.asarray(Image.open(model_path(f"inputs/digit_{label}.png")).convert("L"))
    return info.quantize(grey[None] / 255)


@functools.cache
def sample(name):
    (info,) = (tensor.info for tensor in armnn.parse(read(name)).inputs.values())
    if "lstm" in name:
        return digit(7, info)
    if "kws" in name:
        return info.quantize(np.load(model_path("inputs/kws_yes_mfcc.npy")).reshape(info.shape))
    if info.rank == 4:
        return picture("cat.jpg", info)
    return info.quantize(np.random.default_rng(0).uniform(0, 20, info.shape))


@functools.cache
def litert_outputs(name, kernels):
    return LiteRT(read(name), kernels).run(sample(name))


@functools.cache
def whole_run(name, backend):
    """The outputs, their types, and the placement."""
    alone = fnmatch(name, "mlperf_*") or fnmatch(name, "mobilenet_*")
    with load_on(backend, read(name), alone=alone) as model:
        outputs = list(model.run(sample(name)).values())
        return outputs, list(model.outputs.values()), model.placement


def distance(info, actual, expected):
    if info.dtype.kind == "i" and not info.quantization:  # A map of classes.
        return np.mean(actual != expected)
    real = (
        x if info.dtype.kind == "f" else info.with_shape(x.shape).dequantize(x)
        for x in (actual, expected)
    )
    return relative_distance(*real)


@pytest.mark.parametrize("name", [name for name in MODELS if name != NOISY_DETECTOR])
def test_model_agrees_with_litert(name, backend):
    outputs, infos, _ = whole_run(name, backend)
    oracles = litert_outputs(name, "reference"), litert_outputs(name, "default")
    for actual, info, reference, default in zip(outputs, infos, *oracles, strict=True):
        assert (actual.dtype, actual.shape) == (default.dtype, default.shape)
        if name in FLOAT_MODELS:
            assert distance(info, actual, default) <= 1e-4
        else:
            nearer = min(distance(info, actual, reference), distance(info, actual, default))
            assert nearer <= max(3 * distance(info, default, reference), 0.05) <= 0.3


@pytest.mark.parametrize("file", ["cat.jpg", "coffee.jpg", "rocket.jpg"])
def test_the_noisy_detector_finds_what_both_of_litert_s_kernel_sets_find(file, backend):
    with load_on(backend, read(NOISY_DETECTOR)) as model:
        image = picture(file, *model.inputs.values())
        results = [model.run(image).values()]
    results += [LiteRT(read(NOISY_DETECTOR), x).run(image) for x in ("reference", "default")]
    real = [[info.dequantize(x)[0] for info, x in zip(model.outputs.values(), y)] for y in results]
    (scores, *their_scores), (boxes, *their_boxes) = zip(*real)
    low, high = np.min(their_scores, 0), np.max(their_scores, 0)

    found = low > 0.25  # For each anchor and class.
    anchors = found.any(1)
    assert found.sum() >= 10
    assert np.all(scores[found] > low[found] - 0.125)
    assert np.all(scores < high + 0.15)
    for ours, theirs in (scores, their_scores), (boxes[anchors], [x[anchors] for x in their_boxes]):
        nearer = min(relative_distance(ours, x) for x in theirs)
        assert nearer <= 1.5 * relative_distance(*theirs) < 0.5


@pytest.mark.parametrize("name", MODELS)
def test_only_the_detection_post_process_falls_back(name, backend):
    _, _, placement = whole_run(name, backend)
    elsewhere = [p.type for p in placement if p.backend != backend and p.type != "MemCopy"]
    assert elsewhere == ["DetectionPostProcess"] * ("postprocess" in name and backend == "GpuAcc")


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("mobilenet_")])
def test_mobilenets_see_an_egyptian_cat(name, backend):
    (scores,), _, _ = whole_run(name, backend)
    assert scores.argmax() == 286


def test_ssd_finds_the_cat(backend):
    (_, classes, scores, _), _, _ = whole_run("ssd_mobilenet_v1_uint8_postprocess.tflite", backend)
    assert classes[0, 0] == 16
    assert scores[0, 0] > 0.6


@pytest.mark.parametrize("name", ["mnist_lstm_float.tflite", "mnist_lstm_int8.tflite"])
def test_lstms_read_all_digits(name, backend):
    with load_on(backend, read(name)) as model:
        for label in range(10):
            model.reset_state()
            (scores,) = model.run(digit(label, *model.inputs.values())).values()
            assert scores.argmax() == label


@functools.cache
def cut_apart(name):
    """A model in which each operator reads inputs of its own, which are fed LiteRT's tensors.

    Returns the model, its inputs, and the operator and LiteRT's result for each of its outputs.
    """
    oracle = LiteRT(read(name), keep_tensors=True)
    oracle.run(sample(name))
    writer = ModelWriter()
    writer.model = model = schema().ModelT.InitFromPackedBuf(read(name), 0)
    builtins = {
        code: name for name, code in vars(schema().BuiltinOperator).items() if name.isupper()
    }
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    graph, feeds, expected = model.subgraphs[0], [], []
    computed = {*graph.inputs, *(index for x in graph.operators for index in x.outputs)}
    graph.inputs, graph.outputs, model.signatureDefs = [], [], []
    for operator in graph.operators:
        operator.inputs = list(operator.inputs)
        for position, index in enumerate(operator.inputs):
            if index in computed:
                operator.inputs[position] = len(graph.tensors)
                graph.inputs.append(len(graph.tensors))
                graph.tensors.append(copy.copy(graph.tensors[index]))
                feeds.append(oracle.tensor(index))
        graph.outputs += list(operator.outputs)
        kind = builtins[codes[operator.opcodeIndex]]
        expected += [(kind, oracle.tensor(index)) for index in operator.outputs]
    return writer.to_bytes(), feeds, expected


@functools.cache
def separate_layers(name, backend):
    data, feeds, _ = cut_apart(name)
    with load_on(backend, data) as model:
        return model.run(*feeds)


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_each_integer_layer_is_within_a_step_of_litert(name, backend):
    results = zip(separate_layers(name, backend).items(), cut_apart(name)[2], strict=True)
    for (layer, actual), (kind, expected) in results:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), layer
        if actual.dtype.kind == "f":
            assert relative_distance(actual, expected) <= 1e-4, layer
        elif kind == "SOFTMAX" and actual.dtype == np.int16:
            assert steps_apart(actual, expected) <= 32, layer
        else:
            steps = {"UNIDIRECTIONAL_SEQUENCE_LSTM": 3, "ARG_MAX": 0}.get(kind, 1)
            assert steps_apart(actual, expected) <= steps, layer


@pytest.mark.parametrize("accelerated", ["CpuAcc", "GpuAcc"])
@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_accelerated_backends_give_the_bits_of_cpuref(name, accelerated):
    kinds = [kind for kind, _ in cut_apart(name)[2]]
    ours, theirs = (separate_layers(name, backend) for backend in (accelerated, "CpuRef"))
    for kind, layer in zip(kinds, theirs, strict=True):
        assert steps_apart(ours[layer], theirs[layer]) <= (kind in INEXACT), layer
    # Fusion must not change them either, up to the first layer that may round differently.
    if inexact := [position for position, kind in enumerate(kinds) if kind in INEXACT]:
        if inexact[0] == 0:
            return
        last_exact = list(theirs)[inexact[0] - 1]
        ours, theirs = (run_up_to(name, last_exact, x) for x in (accelerated, "CpuRef"))
    else:
        ours, theirs = (whole_run(name, backend)[0] for backend in (accelerated, "CpuRef"))
    if "postprocess" in name:  # Its boxes are floats that come from an exponential.
        (our_boxes, *ours), (their_boxes, *theirs) = ours, theirs
        np.testing.assert_allclose(our_boxes, their_boxes, rtol=0, atol=5e-7)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(actual, expected)


@functools.cache
def run_up_to(name, tensor, backend):
    with load_on(backend, read(name), outputs=[tensor]) as model:
        return list(model.run(sample(name)).values())
