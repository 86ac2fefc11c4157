"""Attention and the recurrent layers."""

from typing import Any

import numpy as np

from armnn_neon.catalogue.samples import (
    FLAG,
    FLOATS,
    SCRIPT,
    Variants,
    buffer,
    interpreted,
    plain,
    record,
    scratch,
    variant,
)
from armnn_neon.kernels import recurrent
from armnn_neon.kernels.arguments import Anywhere
from armnn_neon.kernels.attention import (
    Division,
    Option,
    Positions,
    Sight,
    Strided,
    attend,
    join_parts,
)
from armnn_neon.kernels.attention_products import (
    InPlace,
    Packed,
    most_rows_in_place,
    packed_tiles,
    tiles_in_place,
)
from armnn_neon.kernels.matrix_attention import Rounded, matrix_tiles
from armnn_neon.kernels.online_softmax import Running
from armnn_neon.kernels.programs import Code, Stream
from armnn_neon.kernels.recurrent import Activation, LstmGates, Matrix, Projection, Sequences, State
from armnn_neon.simd.bfloat16 import BFLOAT16, bfloat16_product
from armnn_neon.simd.matrix_unit import matrix_unit

_RUNNING = Running._make([*[Anywhere(buffer())] * 3, 0])


def _strided(stream: object) -> Strided:
    return record(Strided, stream=stream)


def _attended(dtype: str) -> dict[str, Any]:
    source = _strided(Stream(buffer(dtype), Code.casting(dtype, np.float32)))
    masks = Option(FLAG, _strided(FLOATS)), Option(FLAG, _strided(plain(bool)))
    return {
        "division": record(Division),
        "queries": source,
        **dict.fromkeys(("new", "past"), Positions(source, source, 0)),
        "lengths": Option(FLAG, buffer(np.int32)),
        "depths": (0, 0),
        "sight": Sight(0.0, Option(FLAG, 0.0), *masks, FLAG, Option(FLAG, 0)),
        "scaled": scratch(),
        "ranges": scratch(np.int64),
        "running": _RUNNING,
        "target": Option(FLAG, _strided(Stream(buffer(dtype), Code.casting(np.float32, dtype)))),
    }


def _attention() -> Variants:
    for given in map(_attended, ("float32", "float16")):
        yield variant(attend, **given, products=Packed(scratch(), scratch()), tiles=packed_tiles())
    if (unit := matrix_unit()) and (product := bfloat16_product()):
        copies = Rounded._make([*[scratch(BFLOAT16)] * 3, unit])
        yield variant(attend, **_attended("float32"), products=copies, tiles=matrix_tiles(product))
    for rows in range(1, most_rows_in_place() + 1):
        for tiles in (tiles_in_place(rows, vectors) for vectors in (1, 4)):
            yield variant(attend, **_attended("float32"), products=InPlace(), tiles=tiles)
    yield variant(join_parts, division=record(Division), running=_RUNNING, target=_strided(plain()))


def _recurrences() -> Variants:
    floats, matrix = buffer(), record(Matrix, data=buffer(), sums=Anywhere(buffer()))
    yield variant(recurrent.multiply_state, weights=matrix._replace(sums=floats), state=floats)
    gates = LstmGates(FLAG, Activation(FLAG, FLAG, 0.0, 0.0), FLAG, floats, FLAG, floats, floats)
    for initial, target, rounding in (
        (plain(), plain(), plain().code),
        (interpreted(np.float32), interpreted(), SCRIPT),
    ):
        state = State(
            initial, target, 0.0, rounding, 0, recurrent.state_vectors(), (scratch(),) * 2
        )
        given = {
            "batch": record(Sequences, reverse=FLAG),
            "inputs": floats,
            "target": target,
            "hidden": state,
        }
        projection = Projection(FLAG, matrix, floats, scratch())
        yield variant(
            recurrent.lstm, **given, cell=state, weights=matrix, gates=gates, projection=projection
        )
        given |= {"gates": matrix, "candidate": matrix, "bias": floats}
        yield from (variant(recurrent.gru, **given, linear_before_reset=x) for x in (False, True))


LISTS = (_attention, _recurrences)
