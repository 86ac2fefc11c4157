"""Which axes of an input are an image's height, width and channels."""

from armnn_core import TensorInfo

from .options import Layout

_CHANNEL_COUNTS = (1, 3, 4)
_AXES = {
    Layout.NHWC: {4: "NHWC", 3: "HWC"},
    Layout.NCHW: {4: "NCHW", 3: "CHW"},
}


def image_axes(info: TensorInfo, layout: Layout | None) -> str | None:
    """A letter for each axis of the input, if it can hold an image."""
    shape = info.shape
    if info.rank == 2 and shape[0] not in (1, None):
        return "HW"
    for candidate in [layout] if layout else Layout:
        axes = _AXES[candidate].get(info.rank)
        if axes and shape[axes.index("C")] in _CHANNEL_COUNTS:
            return axes
    return "NHW" if info.rank == 3 and shape[0] is None else None
