"""Published models against LiteRT, on every backend."""

import copy
import functools
import io
from fnmatch import fnmatch

import numpy as np
import pytest
from PIL import Image

import armnn_core as armnn
from armnn_core.compiler.parsing import ParseOptions
from armnn_tflite.protocol import ModelFile
from tests.support.backends import load_on
from tests.support.litert import LiteRT, ModelWriter, relative_distance, schema, steps_apart
from tests.support.models import model_names, model_path

MODELS = [name for name in model_names("*.tflite") if not name.startswith("unsupported")]
INTEGER_MODELS = [name for name in MODELS if "int8" in name or "int16" in name]
DYNAMIC_RANGE = "mlperf_kws_float.tflite"  # test_block_weights.py has it.
FLOAT_MODELS = [name for name in MODELS if name not in (*INTEGER_MODELS, DYNAMIC_RANGE)]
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
def whole_run(name, backend):
    """The outputs, their types, and the placement."""
    alone = fnmatch(name, "mlperf_*") or fnmatch(name, "mobilenet_*")
    with load_on(backend, read(name), alone=alone) as model:
        outputs = list(model.run(sample(name)).values())
        return outputs, list(model.outputs.values()), model.placement


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_a_float_model_agrees_with_litert(name, backend):
    oracle = LiteRT(read(name), "default").run(sample(name))
    for actual, expected in zip(whole_run(name, backend)[0], oracle, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert relative_distance(actual, expected) <= 1e-4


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
    """A model in which each operator reads inputs of its own.

    Returns it, the tensors' names that its inputs stand for, and the operator of each output.
    """
    writer = ModelWriter()
    writer.model = model = schema().ModelT.InitFromPackedBuf(read(name), 0)
    builtins = {
        code: name for name, code in vars(schema().BuiltinOperator).items() if name.isupper()
    }
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    graph, sources, kinds = model.subgraphs[0], [], {}
    names = [x.name for x in ModelFile(io.BytesIO(read(name)), ParseOptions()).graph(0).tensors]
    computed = {*graph.inputs, *(index for x in graph.operators for index in x.outputs)}
    graph.inputs, graph.outputs, model.signatureDefs = [], [], []
    for operator in graph.operators:
        operator.inputs = list(operator.inputs)
        for position, index in enumerate(operator.inputs):
            if index in computed:
                operator.inputs[position] = len(graph.tensors)
                graph.inputs.append(len(graph.tensors))
                graph.tensors.append(copy.copy(graph.tensors[index]))
                sources.append(names[index])
        graph.outputs += list(operator.outputs)
        kind = builtins[codes[operator.opcodeIndex]]
        kinds |= {names[index]: kind for index in operator.outputs}
    return writer.to_bytes(), sources, kinds


@functools.cache
def every_tensor(name, backend):
    """Of one run of the whole model, by name."""
    _, sources, kinds = cut_apart(name)
    with load_on(backend, read(name), outputs=list(kinds)) as model:
        return {sources[0]: sample(name), **model.run(sample(name))}


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_each_integer_layer_is_within_a_step_of_litert(name, backend):
    """Steps add up, and LiteRT's own kernel sets end up to 81 apart. So each of our tensors is set
    against what LiteRT's operator makes of our tensors before it.
    """
    (data, sources, kinds), ours = cut_apart(name), every_tensor(name, backend)
    theirs = LiteRT(data).run(*(ours[x] for x in sources))
    for (layer, kind), expected in zip(kinds.items(), theirs, strict=True):
        actual = ours[layer]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), layer
        if actual.dtype.kind == "f":
            assert relative_distance(actual, expected) <= 1e-4, layer
            continue
        if kind == "SOFTMAX" and actual.dtype == np.int16:  # LiteRT interpolates in a table.
            (softmax,) = (x for x in armnn.parse(read(name)).layers if x.type == "Softmax")
            powers = np.exp(softmax.inputs[0].info.dequantize(ours[sources[-1]]), dtype=float)
            expected = softmax.output.info.quantize(powers / powers.sum())
        steps = {"UNIDIRECTIONAL_SEQUENCE_LSTM": 3, "ARG_MAX": 0}.get(kind, 1)
        assert steps_apart(actual, expected) <= steps, layer


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_fusion_changes_no_bit_of_an_integer_model(name, backend):
    graph = ModelFile(io.BytesIO(read(name)), ParseOptions()).graph(0)
    outputs = dict.fromkeys(graph.tensors[index].name for index in graph.outputs)
    for output, fused in zip(outputs, whole_run(name, backend)[0], strict=True):
        np.testing.assert_array_equal(fused, every_tensor(name, backend)[output], strict=True)


@pytest.mark.parametrize("accelerated", ["CpuAcc", "GpuAcc"])
@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_accelerated_backends_give_the_bits_of_cpuref(name, accelerated):
    """Up to the first layer that may round differently."""
    ours, theirs = (every_tensor(name, backend) for backend in (accelerated, "CpuRef"))
    for layer, kind in cut_apart(name)[2].items():
        if kind == "CUSTOM":  # A detector's boxes are floats that come from an exponential.
            np.testing.assert_allclose(ours[layer], theirs[layer], rtol=0, atol=5e-7)
        elif steps := steps_apart(ours[layer], theirs[layer]):
            assert steps == 1 and kind in INEXACT, layer
            return
