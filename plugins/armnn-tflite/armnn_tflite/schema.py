"""The schema of a .tflite file.

Its enums and the operators' options come from the `tflite` package: `schema.Padding` is
`tflite.Padding`. Importing that would import two hundred modules, of which a model needs a few.
The other tables are described here, since the package lacks their newer fields.
"""

import importlib.machinery
import importlib.util
from functools import cache
from types import ModuleType
from typing import Any

from .tables import describe

TABLES = describe(
    Model="version:I operator_codes:[OperatorCode] subgraphs:[SubGraph] description:string "
    "buffers:[Buffer] metadata_buffer:[i] metadata:[Metadata] signature_defs:[SignatureDef] "
    "external_buffer_groups:[ExternalBufferGroup] external_buffers:[ExternalBuffer]",
    ExternalBufferGroup="name:string",
    ExternalBuffer="id:I group:I offset:Q length:Q packing:string",
    OperatorCode="deprecated_builtin_code:b custom_code:string version:i builtin_code:i",
    Buffer="data:[B] offset:Q size:Q",
    Metadata="name:string buffer:I",
    SignatureDef="inputs:[TensorMap] outputs:[TensorMap] signature_key:string tag:string "
    "subgraph_index:I",
    TensorMap="name:string tensor_index:I",
    SubGraph="tensors:[Tensor] inputs:[i] outputs:[i] operators:[Operator]",
    Tensor="shape:[i] type:b buffer:I name:string quantization:Quantization is_variable:B "
    "sparsity:Sparsity shape_signature:[i] has_rank:B variant_tensors:[Variant] external_buffer:I",
    Quantization="min:[f] max:[f] scale:[f] zero_point:[q] "
    "details_type:NONE|custom|blockwise|multi-axis details:union quantized_dimension:i",
    blockwise="scales:i zero_points:i block_size:i block_shape:[i]",
    Sparsity="traversal_order:[i] block_map:[i] levels:[Level]",
    Level="is_compressed:b dense_size:i segments_type:NONE|Int32|Uint16|Uint8 segments:union "
    "indices_type:NONE|Int32|Uint16|Uint8 indices:union",
    Int32="values:[i]",
    Uint16="values:[H]",
    Uint8="values:[B]",
    Operator="opcode_index:I inputs:[i] outputs:[i] options_type:B options:Options "
    "custom_options:[B] custom_options_format:b mutating_variable_inputs:[B] intermediates:[i] "
    "large_custom_options_offset:Q large_custom_options_size:Q options_2_type:B options_2:Options",
    Options=" ".join(f"{slot}:B" for slot in range(32)),  # Only to see which fields are written.
)


def names(enumeration: str) -> dict[int, str]:
    members = vars(getattr(generated(enumeration), enumeration))
    return {value: name for name, value in members.items() if name[0] != "_"}


@cache
def generated(name: str) -> ModuleType:
    """One module of the `tflite` package."""
    package = importlib.util.find_spec("tflite")
    if package is None:
        raise ModuleNotFoundError("No module named 'tflite'", name="tflite")
    spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    if not (spec and spec.loader):
        raise AttributeError(f"the TFLite schema has no {name}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def __getattr__(name: str) -> Any:
    if not name[0].isupper():
        raise AttributeError(name)
    return getattr(generated(name), name)
