"""Classifies ten pictures of handwritten digits on each backend that can run here."""

import timeit
from pathlib import Path

import numpy as np
from PIL import Image

import armnn_core as armnn

FOLDER = Path(__file__).parent / "digits"


def main():
    files = sorted(FOLDER.glob("*.png"))
    images = np.stack([Image.open(file) for file in files])[:, None].astype(np.float32) / 255
    print(f"{'written':8}", *(file.stem for file in files))

    with armnn.Runtime() as runtime:
        for report in runtime.backend_reports:
            if not report.available:
                print(f"{report.id:8} is unavailable: {report.reason}")
                continue
            model = armnn.load(FOLDER / "digits.onnx", runtime=runtime, backends=[report.id])
            digits = model.run(images)["probabilities"].argmax(axis=1)
            seconds = min(timeit.repeat(lambda model=model: model.run(images), number=1, repeat=20))
            print(f"{report.id:8}", *digits, f"{seconds * 1e6:8.0f} us on {report.device}")


if __name__ == "__main__":
    main()
