"""What rules give to `sizes.computed`. Plans call these, so they cannot be the compiler's."""

import numpy as np


def divisor_fields(value: int) -> tuple[int, int, int]:
    """The value, and the magic and shift with which n / value = (hi(n * magic) + n) >> shift."""
    value = max(value, 1)
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def resize_step_bits(source: int, target: int, align_corners: bool) -> int:
    """The bits of the float32 distance in the input between two neighbouring outputs."""
    trim = int(align_corners and target > 1)
    step = np.float32(max(source - trim, 0)) / np.float32(max(target - trim, 1))
    return int(step.view(np.int32))
