"""Makes one call on the real runtime and on ours, and compares what comes of it."""

import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st


def typed(value):
    """`value` in a form in which `==` also compares types, shapes and the order of keys."""
    if isinstance(value, dict):
        return [(key, typed(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [typed(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    return type(value), value


def outcome(call, *arguments):
    try:
        return "gives", typed(call(*arguments))
    except Exception as error:
        return "raises", type(error).__name__


def agree(sides, call):
    """Whether `call` succeeded on both sides, which are the real one and then ours."""
    theirs, ours = (outcome(call, side) for side in sides)
    assert ours == theirs, f"ours {ours}, but the real one {theirs}"
    return ours[0] == "gives"


def counting(shape, start, dtype=np.float32):
    """Small whole numbers, with which every runtime's arithmetic is exact."""
    return (np.arange(np.prod(shape, dtype=int)) + start).reshape(shape).astype(dtype)


def sequences(count):
    """Settings for so many sequences of calls. To shrink one that fails would take minutes."""
    return settings(max_examples=count, stateful_step_count=25, phases=[Phase.generate])


starts = st.integers(-4, 4)
