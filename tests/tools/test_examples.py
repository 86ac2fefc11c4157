"""The examples about detection and plugins."""

import subprocess
import sys

import numpy as np
from PIL import Image

from tests.support.models import ROOT, model_path

EXAMPLES = ROOT / "examples"


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, text=True).splitlines()


def test_detection_draws_a_box_around_the_cat(tmp_path):
    names = "ssd_mobilenet_v1_uint8_postprocess.tflite", "inputs/coco_labels.txt", "inputs/cat.jpg"
    files = *map(model_path, names), tmp_path / "boxes.png"
    label, score, *box = run_example("detect_objects.py", *files, "-c", "CpuRef")[0].split()
    left, top, right, bottom = map(int, box)
    assert label == "cat"
    assert float(score) > 0.6
    with Image.open(files[-1]) as drawn:
        assert (right - left) * (bottom - top) > drawn.width * drawn.height / 2
        assert drawn.getpixel((left + 1, (top + bottom) // 2)) == (0, 255, 0)


def test_the_loose_plugin_conforms_and_takes_one_layer_of_a_model(armnn):
    plugins = "-b", EXAMPLES / "plugins"
    assert armnn("check", "SoftmaxOnly", *plugins).code == 0
    model = model_path("mlperf_kws_int8.tflite")
    outcome = armnn("compare", model, *plugins, "-c", "SoftmaxOnly", "--json")
    assert outcome.code == 0
    assert [layer["type"] for layer in outcome.json["layers"]] == ["Softmax"]


def test_the_custom_operator_runs_beside_cpuref():
    *placement, printed = run_example("custom_operator.py")
    assert placement == ["snake runs on Snake", "relu runs on CpuRef"]
    x = np.linspace(-1, 1, 5)
    expected = np.maximum(x + (1 - np.cos(4 * x)) / 4, 0)
    np.testing.assert_allclose(np.float32(printed.split()), expected, atol=1e-6)
