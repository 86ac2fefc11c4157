"""Damages models at random, then loads and runs them. Meant for a process of its own.

    python -m tests.safety.mutants FORMAT BACKEND FIRST COUNT

Each mutant's number is printed before it is tried, so the last line names the culprit of a crash.
"""

import collections
import faulthandler
import functools
import json
import resource
import sys
import warnings

import numpy as np

import armnn_core as armnn
from tests.pytorch import damage as pt2
from tests.support.backends import load_on
from tests.support.models import ROOT, model_path

MEMORY_BYTES, SECONDS = 8 * 2**30, 120
LIMITS = armnn.Limits(max_tensor_bytes=2**22, max_iterations=200)
REAL_MODELS = {
    "tflite": [
        "micro_speech_int8.tflite",
        "mlperf_kws_int8.tflite",
        "mlperf_resnet8_float.tflite",
        "ds_cnn_kws_int16x8.tflite",
        "mnist_lstm_int8.tflite",
        "today/keras3_bilstm.tflite",
        "today/wake_word_streaming_int8.tflite",
    ],
    "onnx": ["mnist_cnn_float.onnx", "mobilenet_v1_05_128_qdq.onnx"],
    "pt2": [],
}
AWKWARD = [0, 1, 2, 3, -1, -2, 127, 128, 255, 2**15, 2**16, 2**24, 2**31 - 1, -(2**31), 0x7FC00000]


@functools.cache
def small_models(file_format):
    """Functions that each give a model of one operator, and its inputs."""
    if file_format == "tflite":
        from tests.tflite.cases import CASES

        return [case.write for case in CASES]
    from tests.onnx.node_tests import PASSING, as_array, collect

    cases = [collect()[name] for name in PASSING]
    return [
        lambda case=case: (
            case.model.SerializeToString(),
            list(map(as_array, case.data_sets[0][0])),
        )
        for case in cases
    ]


def classic_model(random):
    """A forest, or another operator of `ai.onnx.ml` or on text, and its inputs."""
    from tests.onnx import test_classic_operators, test_forests, test_strings
    from tests.support.onnx_models import one_node

    if (kind := random.integers(5)) < 2:
        domain, module = [("ai.onnx.ml.", test_classic_operators), ("", test_strings)][kind]
        operator, operands, attributes = module.CASES[random.integers(len(module.CASES))]
        data, feeds = one_node(domain + operator, *operands, **attributes)
        return data, list(feeds.values())
    seed, rows = (
        random.integers(9),
        random.choice(test_forests.NUMBERS, (random.choice([1, 70]), 3)),
    )
    operator, attributes = [
        (
            "Classifier",
            test_forests.trees(seed, [[0, 2], [1]], "class") | {"classlabels_int64s": [3, 4, 5]},
        ),
        ("Regressor", test_forests.trees(seed, [[0]]) | {"n_targets": 1}),
        ("", test_forests.sets([[0.5], range(40)])),
    ][kind - 2]
    return test_forests.file_of(f"TreeEnsemble{operator}", attributes), [rows.astype(np.float32)]


def nested_model(random):
    """An ONNX model with control flow or sizes from data, and its inputs."""
    from tests.onnx.nested_graphs import MODELS, feeds_of, file_of

    rows = "rows" if random.random() < 0.5 else 2
    return file_of(random.choice(list(MODELS)), rows), list(feeds_of(2, 3).values())


@functools.cache
def real_model(name):
    """A file's bytes, and the positions in it that are not weights, where damage matters."""
    path = model_path(name)
    data = path.read_bytes()
    structure = np.ones(len(data), bool)
    for tensor in (x for layer in armnn.parse(path).layers for x in layer.inputs):
        if tensor.data is not None and tensor.data.nbytes > 200:
            weights = tensor.data.ravel("K").tobytes()
            if (start := data.find(weights)) >= 0:
                structure[start : start + len(weights)] = False
    return data, np.flatnonzero(structure)


def mutant(file_format, random):
    if file_format == "pt2":
        return pt2.mutant(random)
    if random.random() < 0.25:
        (data, positions), inputs = real_model(random.choice(REAL_MODELS[file_format])), []
    else:
        if file_format == "onnx" and random.random() < 0.5:
            data, inputs = random.choice([nested_model, classic_model])(random)
        else:
            data, inputs = random.choice(small_models(file_format))()
        positions = np.arange(len(data))
    data = bytearray(data)
    for at in random.choice(positions, random.choice([1, 1, 1, 2, 4])):
        if at + 4 > len(data):
            continue
        match random.choice(
            ["bit", "byte", "step", "word", "swap", "cut"], p=[0.2, 0.2, 0.3, 0.2, 0.09, 0.01]
        ):
            case "bit":
                data[at] ^= 1 << int(random.integers(8))
            case "byte":
                data[at] = int(random.choice(AWKWARD)) % 256
            case "step":
                data[at] = (data[at] + int(random.choice([-1, 1]))) % 256
            case "word":
                start = at - at % 4
                data[start : start + 4] = (int(random.choice(AWKWARD)) % 2**32).to_bytes(
                    4, "little"
                )
            case "swap":
                data[at] = data[random.integers(len(data))]
            case "cut":
                del data[at:]
    return bytes(data), inputs


def inputs_for(model, originals, random):
    """The original inputs where they still fit, and else small random values."""
    arrays = []
    for index, info in enumerate(model.inputs.values()):
        original = originals[index] if index < len(originals) else None
        if not isinstance(info, armnn.ContainerInfo):
            sizes = zip(info.shape, (*getattr(original, "shape", ()), *[2] * info.rank))
            shape = tuple(other if size is None else size for size, other in sizes)
            LIMITS.check_tensor("input", info.with_shape(shape))
            found = getattr(original, "shape", None), getattr(original, "dtype", None)
            if found != (shape, info.dtype):
                original = random.integers(-1, 4, shape).astype(info.dtype)
        arrays.append(original)
    return arrays


def main(file_format, backend, first, count):
    load_on(backend, ROOT / "examples" / "digits" / "digits.onnx").run(np.zeros((1, 1, 8, 8), "f"))
    if file_format != "pt2":
        small_models(file_format)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    warnings.simplefilter("ignore")
    outcomes = collections.Counter()
    for number in range(int(first), int(first) + int(count)):
        print(number, flush=True)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        random = np.random.default_rng(number)
        data, originals = mutant(file_format, random)
        try:
            with load_on(backend, data, limits=LIMITS) as model:
                model.run(*inputs_for(model, originals, random))
            outcomes["ran"] += 1
        except armnn.RuntimeException as error:
            if "max_iterations" in str(error):
                outcomes["refused"] += 1
            else:  # A backend met what validation should have stopped.
                print(f"mutant {number}: {error}", file=sys.stderr)
                outcomes["faults"] += 1
        except armnn.ArmnnException:
            outcomes["refused"] += 1
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
