"""What a backend gains by Winograd's algorithm, and what summing its risky outputs again costs.

python benchmarks/winograd.py MODELS_FOLDER [GpuAcc]
"""

import sys
import time
import timeit
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

import armnn_core as armnn
from armnn_core.backend import Array

SECONDS = 1


def pixels(picture: Path, mode: str, size: tuple[int, int]) -> Array:
    return np.asarray(Image.open(picture).convert(mode).resize(size), np.float32)


def inputs_of(picture: Path) -> dict[str, Array]:
    face = (pixels(picture, "RGB", (320, 240)) - 127) / 128
    return {
        "super_resolution_float.onnx": pixels(picture, "L", (224, 224))[None, None] / 255,
        "mlperf_resnet8_float.tflite": pixels(picture, "RGB", (32, 32))[None],
        "ultraface_rfb320_float.onnx": np.ascontiguousarray(face.transpose(2, 0, 1)[None]),
    }


def load(backend: str, path: Path, x: Array, *, allowed: bool = True) -> armnn.Model:
    options = {backend: {"winograd": allowed}}
    model = armnn.load(path, backends=[backend], threads=1, backend_options=options, cache=False)
    model.run(x)
    return model


def main(folder: Path, backend: str = "CpuAcc") -> None:
    print("Best ms: default, with nothing summed again, and with winograd=False")
    for picture in sorted(folder.glob("inputs/*.jpg")):
        for name, x in inputs_of(picture).items():
            loaded = partial(load, backend, folder / name, x)
            with patch("armnn_core.backend.winograd._TOLERANCE", np.inf):
                unchecked = loaded()
            models = [loaded(), unchecked, loaded(allowed=False)]
            runs = [partial(model.run, x) for model in models]
            times, end = [], time.monotonic() + SECONDS
            while time.monotonic() < end:
                times.append([min(timeit.repeat(run, number=1, repeat=2)) for run in runs])
            print(name, picture.stem, *(f"{1000 * best:.3f}" for best in np.min(times, axis=0)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
