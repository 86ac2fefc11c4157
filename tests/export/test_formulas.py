"""The exported code computes the sizes that Python computes, within the bounds that it claims."""

import ctypes
from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_core.backend import sizes
from armnn_core.graph.scope import Scope
from armnn_neon.compiler.machine_code import image_of
from armnn_neon.runtime import images
from armnn_neon.runtime.formulas import fft, products, tasks
from armnn_neon.simd import Pointer
from armnn_neon.simd.tracing import trace
from armnn_tools.export import numbers
from armnn_tools.export.formulas import Sizes
from armnn_tools.export.writer import Writer

RANGES = (0, 300), (1, 5000), (-40, 40)


def with_a_loop(n):
    return sum(range(n))


def expressions(a, b, c):
    cycles = 37 * a * b
    return [
        *(b // c, c // 7, (a - b) // -3, c % 5, b % sizes.maximum(a, 1), a * c - b),
        sizes.select(c < 0, sizes.maximum(c + 9, 0), sizes.minimum(c, 9)),
        sizes.select(sizes.equal(a, b) | (c > 3), a, -b),
        sizes.computed(tasks.task_count, 6, cycles),
        sizes.computed(tasks.key_parts, 6, a, cycles),
        sizes.computed(tasks.batch_part, a, 7),
        sizes.computed(with_a_loop, a + c),
        *sizes.computed(tasks.cut_grid, 4, a, b, cycles, 16),
        *sizes.computed(products.cut_product, 6, 64, 4, 16, a, b, 3, 4 * a * b, 99999, a * b),
        *sizes.computed(fft.measure, b),
    ]


@cache
def compiled():
    scope, writer, claimed = Scope(), Writer(), []
    symbols = [scope.symbol(name, 1, bounds=ends) for name, ends in zip("abc", RANGES)]
    wanted = expressions(*symbols)

    def body(given, results, data):
        writer.data, known = data, Sizes(writer)
        for index, (symbol, ends) in enumerate(zip(symbols, RANGES)):
            known.bind(symbol, numbers.bounded(Pointer.at(given, np.int64)[index], *ends))
        for index, number in enumerate(known.of(wanted)):
            Pointer.at(results, np.int64)[index] = numbers.word(number)
            claimed.append(numbers.bounds(number))

    (address,) = images.load([image_of(str(trace(body, "sizes")))])
    data = np.zeros(writer.data_bytes, np.uint8)
    for offset, content in writer.chunks:
        data[offset : offset + len(content)] = np.frombuffer(content, np.uint8)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(address)
    return symbols, sizes.Evaluator(wanted), function, data, claimed


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.tuples(*(st.integers(*ends) for ends in RANGES)))
def test_traced_and_tabulated_sizes(values):
    symbols, evaluate, function, data, claimed = compiled()
    arguments, results = np.array(values, np.int64), np.zeros(len(claimed), np.int64)
    function(arguments.ctypes.data, results.ctypes.data, data.ctypes.data)
    assert results.tolist() == evaluate(dict(zip(symbols, values)))
    assert all(low <= x <= high for x, (low, high) in zip(results, claimed))
