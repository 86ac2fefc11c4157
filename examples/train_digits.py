"""Trains the demo's small CNN, and writes it with some test pictures to examples/digits.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository, CC BY 4.0). Needs scikit-learn, onnx and pillow.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper
from PIL import Image
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent / "digits"
FILTERS, HELD_OUT, EPOCHS, BATCH = 16, 300, 40, 32


def forward(parameters, images):
    """A 3x3 convolution, ReLU, 2x2 average pooling and a dense layer."""
    windows = sliding_window_view(images, (3, 3), axis=(1, 2)).reshape(-1, 6, 6, 9)
    active = np.maximum(windows @ parameters["filters"].T + parameters["filter_bias"], 0)
    pooled = active.reshape(-1, 3, 2, 3, 2, FILTERS).mean((2, 4))
    features = pooled.transpose(0, 3, 1, 2).reshape(len(images), -1)
    return windows, active, features, features @ parameters["dense"].T + parameters["dense_bias"]


def gradients(parameters, images, labels):
    """Of the mean cross-entropy."""
    windows, active, features, logits = forward(parameters, images)
    powers = np.exp(logits - logits.max(1, keepdims=True))
    to_logits = (powers / powers.sum(1, keepdims=True) - np.eye(10)[labels]) / len(images)
    to_pooled = (to_logits @ parameters["dense"]).reshape(-1, FILTERS, 3, 3).transpose(0, 2, 3, 1)
    to_sums = to_pooled.repeat(2, 1).repeat(2, 2) / 4 * (active > 0)
    return {
        "filters": np.einsum("nhwf,nhwk->fk", to_sums, windows),
        "filter_bias": to_sums.sum((0, 1, 2)),
        "dense": to_logits.T @ features,
        "dense_bias": to_logits.sum(0),
    }


def train(images, labels):
    random = np.random.default_rng(0)
    parameters = {
        "filters": random.normal(0, 0.5, (FILTERS, 9)),
        "filter_bias": np.zeros(FILTERS),
        "dense": random.normal(0, 0.1, (10, FILTERS * 9)),
        "dense_bias": np.zeros(10),
    }
    momentum = dict.fromkeys(parameters, 0)
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            for name, gradient in gradients(parameters, images[batch], labels[batch]).items():
                momentum[name] = 0.9 * momentum[name] + gradient
                parameters[name] -= 0.05 * momentum[name]
    return parameters


def to_onnx(parameters):
    arrays = {**parameters, "filters": parameters["filters"].reshape(FILTERS, 1, 3, 3)}
    nodes = [
        helper.make_node("Conv", ["image", "filters", "filter_bias"], ["sums"]),
        helper.make_node("Relu", ["sums"], ["active"]),
        helper.make_node(
            "AveragePool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]
        ),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("Gemm", ["features", "dense", "dense_bias"], ["logits"], transB=1),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(x.astype(np.float32), name) for name, x in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main():
    digits = load_digits()
    images, labels = digits.images / 16, digits.target
    parameters = train(images[:-HELD_OUT], labels[:-HELD_OUT])
    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    accuracy = np.mean(forward(parameters, images)[-1].argmax(1) == labels)
    print(f"{accuracy:.1%} of {HELD_OUT} held-out pictures are classified correctly")

    FOLDER.mkdir(exist_ok=True)
    onnx.save(to_onnx(parameters), FOLDER / "digits.onnx")
    for digit in range(10):
        pixels = np.rint(images[labels == digit][-1] * 255).astype(np.uint8)
        Image.fromarray(pixels).save(FOLDER / f"{digit}.png")


if __name__ == "__main__":
    main()
