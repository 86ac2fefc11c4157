"""`armnn run` with no flag: a file's own labels and scaling, boxes, masks, sounds and folders."""

import json
import shutil

import numpy as np
import onnx
import pytest
import soundfile
from PIL import Image

import armnn_core
from armnn_tools.hints import BoxFormat, Hints, TensorHints
from armnn_tools.inputs import Frame
from armnn_tools.inputs.sounds import read_sound
from armnn_tools.options import InputOptions, ResultOptions
from armnn_tools.report import CommandError
from armnn_tools.results.detections import find_detections
from tests.support.models import model_path
from tests.support.onnx_models import declared, model_of, node

REF = ("-c", "CpuRef")
SSD = "ssd_mobilenet_v1_uint8_postprocess.tflite"


@pytest.fixture
def cat():
    return model_path("inputs/cat.jpg")


def runs(outcome):
    assert outcome.code == 0, outcome.err
    return outcome.json["runs"]


def save(shape, outputs=None, dtype=np.float32, **properties):
    """A model that gives its input back, or else the constant `outputs`."""
    nodes = (
        [node("Identity", f"{x} value", x) for x in outputs]
        if outputs
        else [node("Identity", "x", "y")]
    )
    constants = {f"{name} value": x for name, x in (outputs or {}).items()}
    model = model_of(nodes, [declared("x", shape, dtype)], ",".join(outputs or "y"), constants)
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, "model.onnx")
    return "model.onnx"


def test_a_classifier_uses_its_own_labels_unless_it_is_given_others(armnn, cat, tmp_path):
    run = "run", model_path("mobilenet_v2_224_int8.tflite"), cat, *REF
    heading, output, best, *others = armnn(*run).out.splitlines()
    assert "the model's own --mean 127.5 --std 127.5" in heading
    assert "labels from the model's imagenet_labels.txt" in output
    assert (best.split()[1:], len(others)) == (["286", "Egyptian", "cat"], 4)
    (tmp_path / "mine.txt").write_text("\n".join(f"mine{i}" for i in range(1001)))
    (mine,) = runs(armnn(*run, "--labels", "mine.txt", "--mean", 127, "--std", 128, "--json"))
    assert mine["pictures"][0].endswith("NHWC, --mean 127 --std 128")
    assert mine["outputs"][0]["top"][0][0]["label"] == "mine286"
    assert mine["outputs"][0].keys() >= {"name", "shape", "dtype", "values"}


def test_scores_are_ranked_unasked_but_other_outputs_are_not(armnn, cat):
    outcome = armnn(
        "run", model_path("mnist_cnn_float.onnx"), model_path("inputs/digit_3.png"), *REF
    )
    assert outcome.out.splitlines()[2].split()[1] == "3"
    np.save("scores", np.float32([[0.1, 0.7, 0.2]]))
    np.save("other", np.float32([[1, 7, 2]]))
    scores, other = runs(armnn("run", save([1, 3]), "scores.npy", "other.npy", "--json", *REF))
    assert scores["outputs"][0]["top"][0][0]["index"] == 1
    assert "top" not in other["outputs"][0]
    embedder = save([1, 3, 8, 8], {"y": np.ones((1, 512), np.float32)})
    assert "top" not in runs(armnn("run", embedder, cat, "--json", *REF))[0]["outputs"][0]


@pytest.mark.parametrize(
    "properties",
    [
        {"names": "{0: 'a', 1: 'b, c'}"},
        {"id2label": '{"1": "b, c", "0": "a"}'},
        {"classes": '["a", "b, c"]'},
        {"labels": "a\nb, c\n"},
    ],
)
def test_labels_in_an_onnx_file(armnn, properties):
    np.save("x", np.float32([[1, 2]]))
    model = save([1, 2], **properties)
    assert armnn("run", model, "x.npy", *REF).out.splitlines()[2].endswith("1  b, c")
    assert armnn("inspect", model, "--json", *REF).json["metadata"] == properties


def test_unusable_metadata_is_only_a_warning(armnn):
    np.save("x", np.float32([[1, 2]]))
    outcome = armnn("run", save([1, 2], names="{broken"), "x.npy", *REF)
    assert (outcome.code, "metadata is not usable" in outcome.err) == (0, True)


def test_onnx_s_own_words_for_pixels(armnn):
    Image.new("RGB", (4, 4), (255, 51, 0)).save("x.png")
    words = {"Image.NominalPixelRange": "Normalized_0_1", "Image.BitmapPixelFormat": "Bgr8"}
    (run,) = runs(armnn("run", save([1, 3, 2, 2], **words), "x.png", "--json", *REF))
    np.testing.assert_allclose(np.ravel(run["outputs"][0]["values"])[::4], [0, 0.2, 1], atol=1e-6)
    assert run["pictures"][0].endswith("as the model states")


def test_tflite_metadata(armnn):
    metadata = armnn_core.load(model_path(SSD), backends="CpuRef").metadata
    assert metadata["labelmap.txt"] == model_path("inputs/coco_labels.txt").read_bytes()
    assert metadata["name"] == "Coco SSD MobileNetV1"
    (graph,) = json.loads(metadata["TFLITE_METADATA"])["subgraph_metadata"]
    assert graph["output_tensor_metadata"][0]["content"]["content_properties"]["index"] == [
        1,
        0,
        3,
        2,
    ]
    assert "labelmap.txt     (661 bytes)" in armnn("inspect", model_path(SSD), *REF).out


def test_damaged_tflite_metadata_is_left_out(caplog):
    data = model_path(SSD).read_bytes()
    root = data.index(b"M001") - 4
    damaged = data[:root] + b"\xff" * 4 + data[root + 4 :].replace(b"toothbrush", b"toothbrash")
    metadata = armnn_core.load(damaged, backends="CpuRef").metadata
    assert not metadata.keys() & {"TFLITE_METADATA", "labelmap.txt"}
    assert caplog.text.count("metadata is damaged") == 2


def test_the_detector_says_cat_and_draws_its_box(armnn, cat):
    outcome = armnn("run", model_path(SSD), cat, *REF)
    assert "16  cat  (left 0, top 0, right 421, bottom 298)" in outcome.out
    coffee = model_path("inputs/coffee.jpg")
    (run,) = runs(armnn("run", model_path(SSD), coffee, "-o", "out/cup.png", "--json", *REF))
    assert [x["label"] for x in run["detections"]] == ["cup", "dining table"]
    assert len(run["outputs"]) == 4
    left, top, right, bottom = run["detections"][0]["box"]
    changed = (np.asarray(Image.open("out/cup.png")) != np.asarray(Image.open(coffee))).any(2)
    assert changed[top:bottom, [left, right]].all()
    assert not changed[(top + bottom) // 2, left + 9 : right - 9].any()
    (run,) = runs(armnn("run", model_path(SSD), coffee, "--threshold", 0.7, "--json", *REF))
    assert [x["label"] for x in run["detections"]] == ["cup"]


@pytest.mark.parametrize("text", ["???\n" + "x\n" * 16 + "mine", "0 person\n16  mine\n20 cow"])
def test_a_detector_s_label_files(armnn, cat, tmp_path, text):
    (tmp_path / "labels.txt").write_text(text)
    (run,) = runs(armnn("run", model_path(SSD), cat, "--labels", "labels.txt", "--json", *REF))
    assert run["detections"][0]["label"] == "mine"


BOXES = np.float32([[10, 20, 50, 60], [11, 20, 50, 61], [60, 10, 90, 30]])
SCORES, CLASSES = np.float32([0.9, 0.8, 0.7]), np.float32([1, 1, 0])
EACH_CLASS = np.float32([[0.1, 0.9], [0.1, 0.8], [0.7, 0.1]])
CENTRES = np.hstack([(BOXES[:, :2] + BOXES[:, 2:]) / 2, BOXES[:, 2:] - BOXES[:, :2]])
YOLO = {"author": "Ultralytics", "task": "detect", "names": "{0: 'a', 1: 'b'}"}


@pytest.mark.parametrize(
    ("outputs", "shape", "properties", "kept"),
    [
        ({"b": BOXES, "l": CLASSES.astype(int), "s": SCORES}, [3, 100, 100], {}, [0, 1, 2]),
        (
            {
                "s": SCORES[None],
                "b": BOXES[None, :, [1, 0, 3, 2]] / 100,
                "n": np.float32([2]),
                "c": CLASSES[None],
            },
            [1, 100, 100, 3],
            {},
            [0, 1],
        ),
        ({"s": EACH_CLASS[None], "b": BOXES[None] / 100}, [1, 3, 100, 100], {}, [0, 2]),
        ({"y": np.hstack([CENTRES, EACH_CLASS]).T[None]}, [1, 3, 100, 100], YOLO, [0, 2]),
        (
            {"y": np.pad(np.column_stack([BOXES, SCORES, CLASSES]), [(0, 9), (0, 0)])[None]},
            [1, 3, 100, 100],
            YOLO,
            [0, 1, 2],
        ),
    ],
    ids=["torchvision", "TensorFlow 2", "for each anchor", "Ultralytics", "Ultralytics with NMS"],
)
def test_layouts_of_boxes(armnn, outputs, shape, properties, kept):
    Image.new("RGB", (200, 300)).save("x.png")
    (run,) = runs(armnn("run", save(shape, outputs, **properties), "x.png", "--json", *REF))
    assert [x["box"] for x in run["detections"]] == (BOXES[kept] * [2, 3, 2, 3]).tolist()
    assert [x["index"] for x in run["detections"]] == CLASSES[kept].tolist()


def test_a_stated_box_format_wins():
    sizes = np.hstack([BOXES[:, :2], BOXES[:, 2:] - BOXES[:, :2]])
    hints = Hints(
        outputs={"b": TensorHints(box_format=BoxFormat(kind="UPPER_LEFT", in_pixels=True))}
    )
    outputs, frame = {"b": sizes, "c": CLASSES, "s": SCORES}, Frame((100, 100), True, None)
    found = find_detections(outputs, frame, hints, ResultOptions(), None)["detections"]
    assert [x["box"] for x in found] == BOXES.tolist()


def test_offsets_from_anchors_are_not_taken_for_boxes(armnn, cat):
    run = "run", model_path("blazeface_fp16.tflite"), cat, *REF
    assert "detections" not in runs(armnn(*run, "--json"))[0]
    assert "nothing to draw" in armnn(*run, "-o", "x.png").error


def test_a_map_of_classes_is_summed_up_and_drawn(armnn, tmp_path):
    classes = np.zeros((1, 16, 16), np.int64)
    classes[:, 8:, 8:] = 2
    scores = np.eye(3, dtype=np.float32)[classes].transpose(0, 3, 1, 2)
    Image.new("RGB", (320, 320), "grey").save("x.png")
    (tmp_path / "labels.txt").write_text("background\ndog\ncat")
    for output in classes, scores:
        model = save([1, 3, 32, 32], {"y": output})
        outcome = armnn("run", model, "x.png", "--labels", "labels.txt", "-o", "y.png", *REF)
        assert outcome.out.split()[-6:] == ["75.0%", "0", "background", "25.0%", "2", "cat"]
        tinted = (np.asarray(Image.open("y.png")) != 128).any(2)
        assert tinted[160:, 160:].all()
        assert not tinted[30:160].any() | tinted[30:, :160].any()


def test_an_output_that_is_a_picture_is_saved_as_one(armnn):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(pixels).save("x.png")
    assert armnn("run", save([1, 3, 16, 16]), "x.png", "--std", 255, "-o", "y.png", *REF).code == 0
    np.testing.assert_array_equal(Image.open("y.png"), pixels)


def tone(rate, seconds=1):
    return np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("name", "subtype"), [("x.wav", "PCM_24"), ("x.WAV", "FLOAT"), ("x.flac", None)]
)
def test_a_sound_becomes_mono_at_the_model_s_rate(armnn, name, subtype):
    soundfile.write(name, tone(44100)[:, None] * [0.2, 0.6], 44100, subtype)
    model = save([1, "samples"], sample_rate="16000")
    for rate, flags in (16000, ()), (8000, ("--sample-rate", 8000)):
        (run,) = runs(armnn("run", model, name, "--json", *flags, *REF))
        (samples,) = run["outputs"][0]["values"]
        np.testing.assert_allclose(samples[200:-200], 0.4 * tone(rate)[200:-200], atol=1e-3)
        assert f"mixed to mono, from 44100 Hz to {rate} Hz" in run["sounds"][0]


def test_a_long_sound_runs_in_windows(armnn):
    samples = np.rint(20000 * tone(1000)).astype(np.int16)
    soundfile.write("x.wav", samples, 1000)
    (run,) = runs(armnn("run", save([1, 400], dtype=np.int16), "x.wav", "--json", *REF))
    assert run["outputs"][0]["values"] == np.pad(samples, (0, 200)).reshape(3, 400).tolist()
    assert "states no rate" in run["sounds"][0]


def test_sounds_that_cannot_be_used(armnn, tmp_path):
    speech = model_path("inputs/speech.wav")
    assert "not a mono waveform" in armnn("run", save([1, 49, 10, 1]), speech, *REF).error
    stereo = TensorHints(sample_rate=16000, channels=2)
    with pytest.raises(CommandError, match="takes 2 channels"):
        read_sound(speech, armnn_core.TensorInfo((1, 32000)), InputOptions(), stereo)
    (tmp_path / "x.wav").write_text("<html>")
    assert "cannot be read as a sound" in armnn("run", save([None]), "x.wav", *REF).error


def test_a_folder_gives_its_inputs_in_counting_order(armnn, tmp_path):
    (tmp_path / "digits" / "more").mkdir(parents=True)
    for digit, name in enumerate(["2.png", "10.PNG", "more/1.png", ".hidden.png", "README.txt"]):
        shutil.copy(model_path(f"inputs/digit_{digit}.png"), tmp_path / "digits" / name)
    outcome = armnn("run", model_path("mnist_cnn_float.onnx"), "digits", "--json", *REF)
    assert [run["outputs"][0]["top"][0][0]["index"] for run in runs(outcome)] == [0, 1, 2]
    assert "leaving out 1 file(s) of another kind, such as README.txt" in outcome.err
    (tmp_path / "empty").mkdir()
    assert "has no pictures" in armnn("run", save([1]), "empty", *REF).error


def test_folders_are_paired_for_several_inputs(armnn, onnx_file, tmp_path):
    model = onnx_file({"a": [1], "b": [1]}, ("Sub", ["a", "b"], "y"))
    for folder, values in {"a": [10, 20], "b": [1, 2], "c": [1, 2, 3]}.items():
        (tmp_path / folder).mkdir()
        for value in values:
            (tmp_path / folder / f"{value}.txt").write_text(str(value))
    found = runs(armnn("run", model, "a", "b", "a", "c/3.txt", "--json", *REF))
    assert [run["outputs"][0]["values"] for run in found] == [[9], [18], [7], [17]]
    assert "cannot be paired" in armnn("run", model, "a", "c", *REF).error
