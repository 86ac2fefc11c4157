"""Finds objects with an SSD model that ends in TFLite_Detection_PostProcess, and draws their boxes.

python examples/detect_objects.py ssd_mobilenet_v1.tflite coco_labels.txt cat.jpg boxes.png
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import armnn_core as armnn


class Detection(NamedTuple):
    label: int
    score: float
    box: tuple[int, ...]
    """Left, top, right and bottom, in the picture's pixels."""


def detect(model: armnn.Model, picture: Image.Image, threshold: float) -> list[Detection]:
    [info] = model.inputs.values()
    _, height, width, _ = info.shape
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))[np.newaxis]
    outputs = model.run(pixels if info.dtype == np.uint8 else info.quantize(pixels / 127.5 - 1))
    boxes, labels, scores, count = (output[0] for output in outputs.values())
    # The model gives (top, left, bottom, right) as fractions of the picture.
    corners = boxes[:, [1, 0, 3, 2]].clip(0, 1) * (picture.size * 2)
    return [
        Detection(int(labels[i]), float(scores[i]), tuple(map(round, corners[i])))
        for i in range(int(count))
        if scores[i] >= threshold
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "model", "labels", "picture", "output":
        parser.add_argument(name, type=Path)
    parser.add_argument("--threshold", type=float, default=0.5, help="the lowest score to show")
    parser.add_argument("-c", "--compute", action="append", help="a backend to use")
    arguments = parser.parse_args()

    names = arguments.labels.read_text(encoding="utf-8-sig").splitlines()
    picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB")
    with armnn.load(arguments.model, backends=arguments.compute) as model:
        detections = detect(model, picture, arguments.threshold)

    canvas = ImageDraw.Draw(picture)
    for label, score, box in detections:
        caption = f"{names[label]} {score:.2f}"
        print(caption, *box)
        canvas.rectangle(box, outline="lime", width=3)
        canvas.text(
            (box[0] + 6, box[1] + 4),
            caption,
            "lime",
            font_size=16,
            stroke_width=1,
            stroke_fill="black",
        )
    picture.save(arguments.output)


if __name__ == "__main__":
    main()
