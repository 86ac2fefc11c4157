"""Attention's kernels, the launches that a decoding step shares, and the cache on the device."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_cl.runtime import caches, launcher
from armnn_core import layers
from tests.cl.runtimes import runtime_as
from tests.onnx.test_language_models import FORMS, STATE, logits_of, logits_of_peer
from tests.support import open_sizes
from tests.support.models import model_path
from tests.support.onnx_models import distance

slow = pytest.mark.slow
SHAPES = dict.fromkeys(STATE, (None, 2, None, 16))


def llama(form, device="native", backend="GpuAcc", **options):
    path = model_path(f"today/tiny_llama/{form}")
    options |= {"state": STATE, "input_shapes": SHAPES, "cache": False}
    return armnn.load(path, runtime=runtime_as(device), backends=[backend], **options)


def step(model, tokens, past):
    mask = np.ones((len(tokens), past + len(tokens[0])), np.int64)
    return model.run({"input_ids": np.array(tokens), "attention_mask": mask})["logits"]


@slow
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("batch", "count", "depths", "past", "options"),
    [
        (24, 300, (64, 64), None, {"masked": True}),
        (2, 197, (128, 80), None, {"heads_first": True}),
        (2, 150, (32, 32), 77, {"causal": True}),
        (1, 200, (64, 64), 5, {"causal": True, "window": 70, "softcap": 2.0}),
        (2, 3, (256, 256), 700, {"causal": True, "masked": True}),
    ],
)
def test_attention_over_many_tiles(dtype, batch, count, depths, past, options):
    """The past and the mask are float32. The first sequence's mask hides every key alike."""
    random, layer = np.random.default_rng(0), layers.Attention(0.2, past=past, **options)
    middle = (2, count) if layer.heads_first else (count, 2)
    shapes = [(batch, count, 6, depths[0]), *((batch, *middle, depth) for depth in depths)]
    arrays = [random.standard_normal(shape).astype(dtype) for shape in shapes]
    if past:
        arrays += [random.standard_normal((batch, 2, past, x), np.float32) for x in depths]
    if layer.masked:
        hidden = random.random((batch, 1, 1, count + (past or 0))) < 0.3
        hidden[0] = True
        arrays.append(hidden * np.finfo(np.float32).min)
    net = armnn.Network()
    inputs = [net.input(f"x{i}", x.shape, x.dtype) for i, x in enumerate(arrays)]
    net.output("y", net.add(layer, *inputs))
    found, wanted = (
        armnn.load(net, runtime=runtime_as("discrete"), backends=[backend]).run(*arrays)["y"]
        for backend in ("GpuAcc", "CpuRef")
    )
    np.testing.assert_allclose(found, wanted, atol=2e-5 if dtype == "float32" else 4e-3)


@slow
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("rows", "depth", "widths"),
    [
        (1, 72, (40, 16, 7)),
        (3, 61, (8, 8)),
        (130, 200, (44, 300, 13)),
        (3001, 520, (260, 132, 384)),
        (3001, 200, (96, 192)),
    ],
)
def test_products_of_one_input(dtype, rows, depth, widths):
    random, net = np.random.default_rng(0), armnn.Network()
    x, array = net.input("x", (rows, depth), dtype), random.standard_normal((rows, depth))
    for number, width in enumerate(widths):
        weights, bias = random.standard_normal((width, depth)) / 16, random.standard_normal(width)
        operands = weights.astype(dtype), bias.astype(dtype)
        net.output(f"y{number}", net.add(layers.FullyConnected(), x, *operands))
    found, wanted = (
        armnn.load(net, runtime=runtime_as("discrete"), backends=[backend]).run(array.astype(dtype))
        for backend in ("GpuAcc", "CpuRef")
    )
    for name, y in wanted.items():
        np.testing.assert_allclose(found[name], y, atol=2e-5 if dtype == "float32" else 8e-3)


@slow
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("form", [form for form in FORMS if "int8" not in form])
def test_a_gpu_decodes_with_shared_launches(form, precision, monkeypatch):
    launches, enqueue = [], launcher._enqueue
    monkeypatch.setattr(launcher, "_enqueue", lambda *x: launches.append(x) or enqueue(*x))

    def run(feeds, _):
        launches.clear()
        return model.run(feeds)

    with (
        open_sizes.programs_made() as programs,
        llama(form, "discrete", precision=precision) as model,
    ):
        ours = logits_of(run, form)
    exact, rounding = logits_of_peer(FORMS[form]), 1e-5 if precision == "fp32" else 1e-2
    assert distance(ours, exact) < 1.2 * distance(logits_of_peer(form), exact) + rounding
    assert programs == [{}]
    if form.startswith("optimum"):
        assert len(launches) <= 5 * 2 + 22  # Five for each block; the rest mostly make the mask.


def test_the_cache_is_uploaded_only_when_the_device_lacks_it(monkeypatch):
    uploads, refresh = [], caches.ResidentCaches.refresh
    monkeypatch.setattr(
        caches.ResidentCaches, "refresh", lambda *x: uploads.extend(y := refresh(*x)) or y
    )
    ours, reference = (llama("genai_fp32/model.onnx", backend=x) for x in ("GpuAcc", "CpuRef"))

    def uploads_for(tokens, past):
        uploads.clear()
        found, wanted = (step(model, [tokens], past) for model in (ours, reference))
        np.testing.assert_allclose(found, wanted, atol=1e-4)
        return len(uploads)

    assert [uploads_for([5, 6, 7, 8, 9], 0), uploads_for([1], 5), uploads_for([2], 6)] == [4, 0, 0]
    with pytest.raises(armnn.InvalidArgumentException, match="out of range"):
        step(ours, [[999]], 2)  # It overwrites a position on the device, and fails.
    assert [uploads_for([3], 7), uploads_for([4], 8)] == [4, 0]
    for model in ours, reference:
        model.reset_state()
    assert uploads_for([200] * 9, 0) == 4
    uploads_for(list(range(246)), 9)
    assert [uploads_for([7], past) for past in range(255, 259)] == [0, 0, 4, 0]
