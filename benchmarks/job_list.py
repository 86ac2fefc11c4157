"""Whole jobs, whose calls have inputs of ever new sizes.

A job is a generator: it yields the inputs of a call, and is sent that call's outputs by name.
"""

from collections.abc import Callable, Container, Generator
from pathlib import Path
from typing import NamedTuple

import numpy as np

Feeds = dict[str, np.ndarray]
Calls = Generator[Feeds, Feeds, None]
Shapes = dict[str, tuple[int | None, ...]]


class Job(NamedTuple):
    file: str
    """In one of the folders of models."""
    calls: Callable[[Shapes, np.random.Generator], Calls]
    tolerance: float = 1e-4
    """The greatest relative L2 distance of a call's first output from the own runtime's."""
    ranked: bool = False
    """Whether that output's rows are in order of score, so that near ties may change places."""


def _tokens(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.integers(1000, 20000, shape)


def _noise(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def sentences(inputs: Shapes, random: np.random.Generator) -> Calls:
    """100 sentences of 6 to 100 tokens, one at a time."""
    for length in random.integers(6, 101, 100):
        ids = _tokens(random, 1, length)
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def sentence_batches(inputs: Shapes, random: np.random.Generator) -> Calls:
    """16 batches of 1 to 12 sentences, each padded to its longest."""
    for count in random.integers(1, 13, 16):
        lengths = random.integers(6, 101, count)
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        ids = mask * _tokens(random, *mask.shape)
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}


def text_lines(inputs: Shapes, random: np.random.Generator) -> Calls:
    """40 lines, 100 to 700 pixels wide."""
    for width in random.choice(range(100, 701), 40, replace=False):
        yield {"x": _noise(random, 1, 3, 48, width).clip(-1, 1)}


def pictures(inputs: Shapes, random: np.random.Generator) -> Calls:
    """40 pictures whose sides have 64 to 256 pixels."""
    for height, width in random.integers(64, 257, (40, 2)):
        yield {"image": _noise(random, 1, 3, height, width)}


def clips(inputs: Shapes, random: np.random.Generator) -> Calls:
    """30 clips of 20 to 400 frames."""
    for length in random.integers(20, 401, 30):
        state = np.zeros((1, 1, 128), np.float32)
        yield {"input": 0.1 * _noise(random, length, 576), "h": state, "c": state}


def scenes(inputs: Shapes, random: np.random.Generator) -> Calls:
    """6 pictures of one size, in each of which a detector finds other things."""
    for blur in random.choice([1, 2, 4, 8, 16], 6):
        patches = random.random((1, 3, 320 // blur, 320 // blur), np.float32)
        yield {"x": patches.repeat(blur, 2).repeat(blur, 3)}


def phonemes(inputs: Shapes, random: np.random.Generator) -> Calls:
    """8 sentences of 30 to 90 phonemes for Piper, with its noise turned off."""
    for length in random.integers(30, 91, 8):
        ids, scales = random.integers(3, 100, (1, length)), np.array([0, 1, 0], np.float32)
        yield {"input": ids, "input_lengths": np.array([length]), "scales": scales}


def phrases(inputs: Shapes, random: np.random.Generator) -> Calls:
    """4 phrases of 15 to 45 phonemes for Kokoro, in no particular voice."""
    style, speed = np.zeros((1, 256), np.float32), np.ones(1, np.float32)
    for length in random.integers(15, 46, 4):
        yield {"input_ids": random.integers(1, 150, (1, length)), "style": style, "speed": speed}


def series(inputs: Shapes, random: np.random.Generator) -> Calls:
    """2,000 series of the one length that the file has."""
    ((name, shape),) = inputs.items()
    for _ in range(2000):
        yield {name: _noise(random, 1, *shape[1:])}


def frames(inputs: Shapes, random: np.random.Generator) -> Calls:
    """2,000 frames of one stream, in 8 bits."""
    ((name, shape),) = inputs.items()
    for _ in range(2000):
        yield {name: random.integers(-128, 128, shape, np.int8)}


def empty_cache(inputs: Shapes) -> Feeds:
    """A file that leaves the size of a head open has SmolLM2's."""
    past = {name: shape for name, shape in inputs.items() if name.startswith("past_key_values")}
    return {name: np.zeros((1, x[1], 0, x[3] or 64), np.float32) for name, x in past.items()}


def updated_cache(cache: Feeds, outputs: Feeds) -> Feeds:
    """An output with a batch of 0 says that this part of the cache stays."""
    news = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
    return {name: new if len(new) else cache[name] for name, new in news.items()}


def token_feeds(inputs: Container[str], tokens: np.ndarray, past: int) -> Feeds:
    """What a decoder takes beside its cache, for tokens that follow `past` others."""
    length = past + tokens.shape[1]
    feeds = {
        "input_ids": tokens,
        "attention_mask": np.ones((1, length), np.int64),
        "position_ids": np.arange(past, length)[None],
    }
    return {name: array for name, array in feeds.items() if name in inputs}


def decoding(inputs: Shapes, random: np.random.Generator) -> Calls:
    """A prompt and 31 more tokens, with the cache passed in and out. All runtimes get the same."""
    cache, length = empty_cache(inputs), 0
    for count in [random.integers(8, 17), *[1] * 31]:
        outputs = yield token_feeds(inputs, _tokens(random, 1, count), length) | cache
        cache, length = updated_cache(cache, outputs), length + count


def transcribing(inputs: Shapes, random: np.random.Generator) -> Calls:
    """32 tokens from a merged decoder, whose first call also projects the encoder's output."""
    cache, heard = empty_cache(inputs), _noise(random, 1, 1500, 384)
    for step in range(32):
        feeds = {
            "input_ids": _tokens(random, 1, 1 if step else random.integers(3, 6)),
            "encoder_hidden_states": heard,
            "use_cache_branch": np.array([step > 0]),
        }
        cache = updated_cache(cache, (yield feeds | cache))


def write_u_net(path: Path) -> None:
    """A fully convolutional network of three levels, with seeded random weights."""
    import onnx
    from onnx import helper

    random, nodes, weights = np.random.default_rng(0), [], []

    def add(operator: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [x if isinstance(x, str) else f"w{len(nodes)}.{i}" for i, x in enumerate(inputs)]
        arrays = [(x, name) for x, name in zip(inputs, names) if not isinstance(x, str)]
        weights.extend(onnx.numpy_helper.from_array(*pair) for pair in arrays)
        nodes.append(helper.make_node(operator, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolve(x: str, depth: int, channels: int) -> str:
        kernel = _noise(random, channels, depth, 3, 3) * np.float32(4.5 * depth) ** -0.5
        return add("Relu", add("Conv", x, kernel, 0.1 * _noise(random, channels), pads=[1] * 4))

    def level(x: str, depth: int, channels: int) -> str:
        x = convolve(convolve(x, depth, channels), channels, channels)
        if channels == 64:
            return x
        halved = add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
        below = level(halved, channels, 2 * channels)
        size = add("Concat", add("Shape", below, end=2), add("Shape", x, start=2), axis=0)
        joined = add("Concat", x, add("Resize", below, "", "", size, mode="linear"), axis=1)
        return convolve(joined, 3 * channels, channels)

    mask = add("Sigmoid", add("Conv", level("image", 3, 16), 0.25 * _noise(random, 1, 16, 1, 1)))
    ports = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", depth, "h", "w"])]
        for name, depth in (("image", 3), (mask, 1))
    )
    graph, opsets = (
        helper.make_graph(nodes, "u_net", *ports, weights),
        [helper.make_opsetid("", 18)],
    )
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)


GENERATED = {"u_net.onnx": write_u_net}

# With 8-bit activations, one value that rounds the other way moves a whole result.
JOBS = {
    "minilm": Job("minilm/onnx/model.onnx", sentences),
    "minilm_quantized": Job("minilm/onnx/model_quantized.onnx", sentences, 0.2),
    "minilm_batches": Job("minilm/onnx/model.onnx", sentence_batches),
    "minilm_quantized_batches": Job("minilm/onnx/model_quantized.onnx", sentence_batches, 0.2),
    "ppocr": Job("ppocr_v4_rec_float.onnx", text_lines),
    "u_net": Job("u_net.onnx", pictures),
    "silero_vad": Job("today/silero_vad_sequence.onnx", clips),
    "whisper": Job("whisper/onnx/decoder_model_merged.onnx", transcribing),
    "ssdlite": Job("ssdlite/model.onnx", scenes, ranked=True),
    "maskrcnn": Job("maskrcnn/model.onnx", scenes, ranked=True),
    "piper": Job("piper/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", phonemes, 1e-3),
    # Kokoro takes the phase of rounding noise, so only its lengths compare, and in 8 bits nothing.
    # tests/onnx/test_kokoro.py compares its parts.
    "kokoro": Job("kokoro/onnx/model.onnx", phrases, 2),
    "kokoro_quantized": Job("kokoro/onnx/model_quantized.onnx", phrases, np.inf),
    "keras_lstm": Job("today/keras3_lstm.tflite", series),
    "keras_bilstm": Job("today/keras3_bilstm.tflite", series),
    "wake_word": Job("today/wake_word_streaming_int8.tflite", frames),
    "smollm2": Job("smollm2/optimum/model.onnx", decoding),
    "smollm2_int8": Job("smollm2/optimum/model_int8.onnx", decoding, 0.5),
    "smollm2_q4": Job("smollm2/optimum/model_q4.onnx", decoding, 0.2),
    "smollm2_genai_fp32": Job("smollm2/genai_fp32/model.onnx", decoding),
    "smollm2_genai_int4": Job("smollm2/genai_int4/model.onnx", decoding, 0.2),
}
