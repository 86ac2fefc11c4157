"""The attributes that convolutions and pooling share."""

from dataclasses import replace

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import (
    Shape,
    same_padding,
)
from armnn_core.compiler.parsing.operators.windows import Window

from ..call import Call


def explicit_window(call: Call, kernel: Shape) -> Window:
    """The window that the attributes give, without regard to `auto_pad`."""
    rank = len(kernel)
    strides = call.items("strides", int, ()) or (1,) * rank
    dilations = call.items("dilations", int, ()) or (1,) * rank
    pads = call.items("pads", int, ()) or (0,) * 2 * rank
    for name, values in (
        ("kernel sizes", kernel),
        ("strides", strides),
        ("dilations", dilations),
    ):
        fits = len(values) == rank and all(sizes.is_open(x) or 0 < x < 2**31 for x in values)
        call.require(fits, f"{name} {values} are not {rank} positive numbers")
    fits = len(pads) == 2 * rank and all(0 <= pad < 2**31 for pad in pads)
    call.require(fits, f"pads {pads} are not {2 * rank} sizes")
    return Window(kernel, strides, dilations, tuple(zip(pads, pads[rank:])))


def window_over(call: Call, image: Shape, kernel: Shape) -> Window:
    call.require(len(kernel) == len(image), f"kernel {kernel} does not fit an image of {image}")
    window, mode = explicit_window(call, kernel), auto_pad(call)
    if mode == "NOTSET":
        return window
    if mode == "VALID":
        return window.unpadded()
    padding = same_padding(image, kernel, window.strides, window.dilations)
    if mode == "SAME_LOWER":
        padding = tuple((after, before) for before, after in padding)
    return replace(window, padding=padding)


def auto_pad(call: Call) -> str:
    if not call.attribute("auto_pad", str, ""):
        return "NOTSET"
    return call.choice("auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
