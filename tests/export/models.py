"""The real models that are exported, and inputs for them."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from tests.support.models import FOLDER

MODELS = [
    str(path.relative_to(FOLDER))
    for path in sorted(FOLDER.rglob("*"))
    if path.suffix in (".onnx", ".tflite")
    and not {"tiny_llama", "unsupported_edgetpu"} & {*path.parts, path.stem}
]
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
LLAMA_MAXIMA = {"max_size": 300, "max_sizes": {"batch_size": 2, "sequence_length": 128}}
MINILMS = ["model", "model_quantized"]
MINILM_MAXIMA = {"max_size": 256, "max_sizes": {"batch_size": 4}}


def minilm_path(name):
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def random_inputs(model, first_shape=None):
    random, arrays = np.random.default_rng(0), []
    for info in model.inputs.values():
        shape = (not arrays and first_shape) or [size or 1 for size in info.shape]
        values = random.random(shape) * (1 if info.dtype.kind == "f" else 100)
        arrays.append(values.astype(info.dtype))
    return arrays


def sentences(shape):
    tokens = np.random.default_rng(0).integers(0, 30000, shape)
    return tokens, np.ones(shape, int), np.zeros(shape, int)


def next_tokens(model, batch, past, count):
    """The inputs of a language model whose cache holds `past` positions."""
    tokens = np.random.default_rng(past).integers(0, 50, (batch, count))
    positions = np.tile(np.arange(past, past + count) % 100, (batch, 1))
    return (tokens, np.ones((batch, past + count), int), positions)[: len(model.inputs)]
