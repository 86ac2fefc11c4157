"""The exported code computes the sizes that Python computes, within the bounds that it claims."""

from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_core.backend import sizes
from armnn_core.graph.scope import Scope
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.assembler import assembling
from armnn_neon.bytecode.statements import Registers
from armnn_neon.kernels.opcodes import Op
from armnn_neon.runtime.bytecode import DONE
from armnn_neon.runtime.formulas import fft, products, tasks
from armnn_tools.export.writer import Writer
from tests.neon.interpreting import interpret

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
    scope = Scope()
    symbols = [scope.symbol(name, 1, bounds=ends) for name, ends in zip("abc", RANGES)]
    wanted = expressions(*symbols)
    with assembling() as assembler:
        writer, given, results = Writer({}), Registers(len(symbols)), Registers(len(wanted))
        for index, (symbol, ends) in enumerate(zip(symbols, RANGES)):
            writer.sizes.bind(symbol, numbers.between(given[index], *ends))
        for index, number in enumerate(found := writer.sizes.of(wanted)):
            results[index] = number
        assembler.emit(Op.RETURN, DONE)
    code, data = assembler.finish(), np.zeros(writer.data_bytes, np.uint8)
    for offset, content in writer.chunks:
        data[offset : offset + len(content)] = np.frombuffer(content, np.uint8)

    def native(values):
        words = dict(enumerate(values, given.first)) | {writer.data.register: data.ctypes.data}
        return interpret(code, words)[results.first :][: len(wanted)].tolist()

    return symbols, sizes.Evaluator(wanted), native, [*map(numbers.bounds, found)]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.tuples(*(st.integers(*ends) for ends in RANGES)))
def test_traced_and_tabulated_sizes(values):
    symbols, evaluate, native, claimed = compiled()
    assert (results := native(values)) == evaluate(dict(zip(symbols, values)))
    assert all(low <= x <= high for x, (low, high) in zip(results, claimed))
