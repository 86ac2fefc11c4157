"""Sound files: mixed to mono, resampled, and cut to the length of a waveform input."""

from pathlib import Path

import numpy as np

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..hints import TensorHints
from ..options import InputOptions
from ..report import CommandError
from .arrays import quantize

_SUFFIXES = [
    ".aac",
    ".aif",
    ".aiff",
    ".au",
    ".caf",
    ".flac",
    ".m4a",
    ".mp3",
    ".oga",
    ".ogg",
    ".opus",
    ".wav",
    ".wave",
    ".wma",
]
_INT16_SCALE = 32768
# A fixed axis that is shorter than this holds features, such as a spectrogram's bands.
_SHORTEST_WAVEFORM = 160


def is_sound(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_sound(
    path: Path, info: TensorInfo, options: InputOptions, hints: TensorHints
) -> tuple[list[Array], str]:
    """An input array for each window of the sound, and a note on how they were made."""
    if hints.channels > 1:
        raise CommandError(
            f"the model takes {hints.channels} channels, and sounds are read as mono; "
            f"give the samples of {path} as .npy"
        )
    wanted_rate = options.sample_rate or hints.sample_rate
    axis = _time_axis(info, path, stated=wanted_rate is not None)
    samples, rate, note = _decode(path, wanted_rate)
    if hints.sample_rate and not options.sample_rate:
        note += " as the model states"
    elif not wanted_rate:
        note += "; the model states no rate, so give --sample-rate if it needs another"

    length = info.shape[axis] or len(samples)
    windows = np.pad(samples, (0, -len(samples) % length)).reshape(-1, length)
    if length != len(samples):
        note += f"; {len(windows)} window(s) of {length / rate:.3g} s, filled up with silence"
    if info.dtype.kind == "i" and not info.quantization:
        windows = np.rint(windows * _INT16_SCALE).clip(-_INT16_SCALE, _INT16_SCALE - 1)
    shape = [length if index == axis else 1 for index in range(info.rank)]
    return [window.reshape(shape) for window in quantize(windows, info, path)], note


def _time_axis(info: TensorInfo, path: Path, *, stated: bool) -> int:
    """The one long axis, or else the last open one."""
    fixed = [axis for axis, size in enumerate(info.shape) if size not in (1, None)]
    axes = fixed or [axis for axis, size in enumerate(info.shape) if size is None][-1:]
    plain = info.dtype.kind == "f" or (info.dtype == np.int16 and not info.quantization)
    is_long = all((info.shape[axis] or 0) >= _SHORTEST_WAVEFORM for axis in fixed)
    if len(axes) == 1 and ((plain and is_long) or (stated and (plain or info.quantization))):
        return axes[0]
    raise CommandError(
        f"{path} is a sound, but the input is {info}, which is not a mono waveform; "
        "if the model takes features such as a spectrogram, give those as .npy"
    )


def _decode(path: Path, wanted_rate: int | None) -> tuple[Array, int, str]:
    import soundfile
    import soxr

    with path.open("rb") as file:
        try:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise CommandError(
                f"{path} cannot be read as a sound ({error.error_string.rstrip('.')}); "
                "save it as WAV, FLAC, Ogg or MP3"
            ) from None
    samples = channels.mean(axis=1)
    note = f"{len(samples) / rate:.2f} s, {'mono' if channels.shape[1] == 1 else 'mixed to mono'}"
    if wanted_rate not in (None, rate):
        samples, note = soxr.resample(samples, rate, wanted_rate), f"{note}, from {rate} Hz to"
    else:
        note += ","
    if not len(samples):
        raise CommandError(f"{path} is a sound without samples")
    return samples, wanted_rate or rate, f"{note} {wanted_rate or rate} Hz"
