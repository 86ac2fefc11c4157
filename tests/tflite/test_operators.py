"""Every operator against LiteRT, on generated models."""

import numpy as np
import pytest

from armnn_tflite.operators import BUILTINS, CUSTOM, LINKED, REFUSED
from tests.support.backends import load_on
from tests.support.litert import LiteRT, schema, steps_apart
from tests.support.placement import assert_placed
from tests.tflite.cases import CASES

ARM_NN_OPERATORS = """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_TO CAST CEIL
    CONCATENATION CONV_2D CONV_3D DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE DIV ELU EQUAL EXP
    EXPAND_DIMS FLOOR_DIV FULLY_CONNECTED GATHER GATHER_ND GELU GREATER GREATER_EQUAL HARD_SWISH
    L2_NORMALIZATION LEAKY_RELU LESS LESS_EQUAL LOCAL_RESPONSE_NORMALIZATION LOG LOG_SOFTMAX
    LOGICAL_NOT LOGISTIC MAX_POOL_2D MAXIMUM MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD
    PADV2 POW PRELU QUANTIZE REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SCATTER_ND SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH
    TILE TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK TFLite_Detection_PostProcess
"""

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)


def check(case, backend):
    data, feeds = case.write()
    oracle = LiteRT(case.twin.write()[0] if case.twin else data, case.kernels)
    with load_on(backend, data) as model:
        # With dynamic-range weights, the others round activations to 8 bits, as LiteRT does.
        rounds = any(
            x.type == "BlockFullyConnected" and x.backend != "CpuRef" for x in model.placement
        )
        for _ in range(2):
            results = zip(model.run(*feeds).values(), oracle.run(*feeds), strict=True)
            for output, (actual, expected) in zip(case.operator.outputs, results):
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                if actual.dtype.kind in "fc":
                    sizes = np.abs(expected).astype(np.float64)
                    largest = sizes[sizes < 1e30].max(initial=0)
                    error = largest * (2 / 127 if rounds else 1e-5)
                    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=error)
                else:
                    assert steps_apart(actual, expected) <= (output.scale is not None) * case.steps
        assert_placed(model, backend)


@every_case
def test_operator_agrees_with_litert_on_cpuref(case):
    check(case, "CpuRef")


@pytest.mark.slow
@pytest.mark.parametrize("accelerated", ["CpuAcc", "GpuAcc"])
@every_case
def test_operator_agrees_with_litert(case, accelerated):
    check(case, accelerated)


def test_every_operator_has_a_case():
    used = {operator.name for case in CASES for operator in case.operators}
    tables = {"HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE"}
    assert used == {*BUILTINS, *CUSTOM, *LINKED} - tables  # test_strings.py has those.


def test_the_table_covers_arm_nn_and_other_builtins():
    builtins = set(vars(schema().BuiltinOperator))
    assert set(ARM_NN_OPERATORS.split()) <= {*BUILTINS, *CUSTOM}
    assert len(builtins & set(BUILTINS)) >= 115
    assert set(REFUSED) <= builtins - set(BUILTINS)
