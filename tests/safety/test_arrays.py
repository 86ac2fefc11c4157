"""Whatever array a caller brings."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.models import ROOT
from tests.support.plugins import chain, small_cnn

NETWORK, IMAGE = small_cnn()


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


DISGUISES = {
    "strided": lambda x: np.repeat(x, 2, axis=3)[..., ::2],
    "reversed": lambda x: x[:, ::-1].copy()[:, ::-1],
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "lists": np.ndarray.tolist,
    "float64": lambda x: x.astype(np.float64),
    "by name": lambda x: {"image": x},
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_any_form_of_an_array_gives_the_same_result(backend, disguise):
    model = load_on(backend, NETWORK, alone=True)
    found = model.run(DISGUISES[disguise](IMAGE))["features"]
    assert (found == model.run(IMAGE)["features"]).all()


def test_an_uncopied_transpose_keeps_its_order(backend):
    x = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2).transpose(0, 2, 3, 1)
    model = load_on(backend, chain(layers.Activation("identity"), shape=x.shape), alone=True)
    assert model.run(x)["y"].ravel().tolist() == [0, 4, 1, 5, 2, 6, 3, 7]


def test_inputs_are_not_changed_and_earlier_outputs_stay_valid(backend):
    image = IMAGE.copy()
    with load_on(backend, NETWORK, alone=True) as model:
        first = model.run(image)["features"]
        kept = first.copy()
        model.run(-image)
    assert (first == kept).all()
    assert (image == IMAGE).all()
    assert image.flags.writeable


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((), r'run got 0 input\(s\); the model takes 1: "image" \(float32\[1,12,12,4\]\)'),
        ((IMAGE, IMAGE), "run got 2"),
        (({"picture": IMAGE},), 'no input "picture"; the model takes "image"'),
        (({},), 'input "image" is missing'),
        ((IMAGE[0],), r'"image" has shape \(12, 12, 4\); the model takes \(1, 12, 12, 4\)'),
        ((IMAGE.astype(np.uint8),), '"image" has dtype uint8; the model takes float32'),
        ((IMAGE.astype(complex),), "has dtype complex128"),
        (("cat.jpg",), "has dtype <U7"),
        ((None,), "has dtype object"),
        (([[1], [2, 3]],), '"image" is not an array'),
    ],
)
def test_a_wrong_input_says_what_was_expected(inputs, message):
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        load_on("CpuRef", NETWORK).run(*inputs)


def test_integers_are_narrowed_only_if_they_fit():
    network = armnn.Network()
    x = network.input("x", (2,), np.int8, quantization=armnn.Quantization(0.5))
    network.output("y", network.add(layers.Dequantize(), x))
    model = load_on("CpuRef", network)
    assert model.run([-128, 127])["y"].tolist() == [-64, 63.5]
    with pytest.raises(armnn.InvalidArgumentException, match="values from 0 to 200"):
        model.run(np.array([0, 200], np.uint8))
    with pytest.raises(armnn.InvalidArgumentException, match=r"takes int8.*quantize\(\)"):
        model.run([0.5, 1.0])


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("channels", [4, 64])
def test_nan_and_infinity_spread_alike(backend, special, channels):
    random = np.random.default_rng(0)
    network = armnn.Network()
    x = network.input("x", (1, 28, 28, channels))
    weights = random.standard_normal((channels, 3, 3, channels), np.float32)
    for name, y in {
        "dense": network.add(layers.Convolution2d(padding=layers.SAME), x, weights),
        "depthwise": network.add(layers.DepthwiseConvolution(), x, weights[0]),
        "rows": network.add(layers.FullyConnected(), x, weights[:, 0, 0]),
    }.items():
        network.output(name, network.add(layers.Activation("relu6"), y))
    image = random.standard_normal(x.shape, np.float32) / 10
    image[0, 9, 14, 2] = special
    found, expected = (load_on(id, network, alone=True).run(image) for id in (backend, "CpuRef"))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-3, err_msg=name)


def test_an_empty_batch_gives_empty_outputs(backend):
    model = load_on(backend, ROOT / "examples" / "digits" / "digits.onnx", alone=True)
    assert model.run(np.zeros((0, 1, 8, 8), np.float32))["probabilities"].shape == (0, 10)
