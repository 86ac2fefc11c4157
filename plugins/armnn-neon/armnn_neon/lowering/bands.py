"""The arguments of kernels that slide a window over bands of rows."""

from armnn_core.backend import WindowAxis
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.bands import Bands, Slide


def cut_into_bands(plan: Plan, batch: int, height: int, cycles: int) -> tuple[int, Bands]:
    """The number of tasks, and the output rows of each."""
    tasks, band = plan.split(batch * height, cycles)
    return tasks, Bands(batch * height, height, band)


def slide(axis: WindowAxis) -> Slide:
    return Slide(axis.size, axis.taps, axis.stride, axis.dilation, axis.before)
