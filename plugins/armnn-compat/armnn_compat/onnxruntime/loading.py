"""Loading a model as SessionOptions say, with ONNX Runtime's exception for each fault."""

import platform
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_core import ArmnnException, FileFormatException, UnsupportedOperatorException

from ..backends import Target
from ..files import Array, File, described
from . import errors
from .description import Description, FreeDimensions, NodeArg
from .element_types import type_name
from .environment import SETTINGS
from .inference import ShapeInference
from .options import Additions, SessionOptions
from .providers import CPU_PROVIDER

if TYPE_CHECKING:
    from armnn_core import Model, TensorInfo

# The config entries with which ONNX Runtime computes something other than what the model says, or
# reads or writes another format. Each is accepted only with the value that turns it off.
_REFUSED_UNLESS = {
    "optimization.enable_cast_chain_elimination": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.compile_only": "0",
    "session.enable_quant_qdq_cleanup": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.moe.offload.min_expert_weight": "0",
    "session.moe.offload.tail_substitution_threshold": "0",
    "session.save_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
}
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_SAVED_DATA_FILE = "session.optimized_model_external_initializers_file_name"
_SAVED_DATA_BYTES = "session.optimized_model_external_initializers_min_size_in_bytes"


def load(
    file: File, options: SessionOptions, target: Target, providers: Collection[str]
) -> tuple["Model", Description]:
    _check(file, options)
    target, sizes = _tuned(target, providers, options), options.added.sizes
    with _as_their_errors():
        supplied = _supplied(file, options.added)
        model = target.load(
            file,
            input_shapes=_described(file, "input_shapes", sizes) if any(sizes) else None,
            # ONNX Runtime checks no shape against a declared scalar.
            parser_options={"unranked_scalars": True, **supplied},
            cache=not supplied,  # Weights that a program holds in memory never reach the disk.
        )
        description: Description = _described(file, "describe", sizes)
    if SETTINGS.is_seeded and description.unseeded_operators:
        raise errors.NotImplemented(
            f"set_seed cannot decide what {min(description.unseeded_operators)} draws; give the "
            "operator a seed attribute"
        )
    if options.optimized_model_filepath:
        _save(file, options, supplied)
    inference = ShapeInference(description.skeleton) if description.skeleton else None
    outputs = [_completed(x, model.outputs[x.name], inference) for x in description.outputs]
    return model, description._replace(outputs=outputs)


def _described(file: File, function: str, sizes: FreeDimensions) -> Any:
    return described(file, f"onnxruntime.reading:{function}", sizes, parser="armnn_onnx")


def _check(file: File, options: SessionOptions) -> None:
    if file == b"":
        raise errors.InvalidArgument("the model is empty")
    if not isinstance(file, bytes) and not file.exists():
        raise errors.NoSuchFile(f"there is no file {file}")
    if not isinstance(file, bytes) and not file.is_file():
        raise errors.InvalidProtobuf(f"{file} is not a file")
    if options.added.is_cancelled:
        raise errors.ModelLoadCanceled("loading was cancelled by set_load_cancellation_flag")
    for key, value in options.added.entries.items():
        if key in _REFUSED_UNLESS and value not in (_REFUSED_UNLESS[key], ""):
            raise errors.NotImplemented(
                f'the config entry {key}="{value}" cannot be honoured; leave it out'
            )
    is_format_given = options.added.entries.get("session.save_model_format")
    if str(options.optimized_model_filepath).endswith(".ort") and not is_format_given:
        raise errors.NotImplemented("the .ort format cannot be written; name an .onnx file")


def _tuned(target: Target, providers: Collection[str], options: SessionOptions) -> Target:
    if options.added.entries.get("session.disable_cpu_ep_fallback") == "1":
        if CPU_PROVIDER in providers:
            raise errors.InvalidArgument(f"{CPU_PROVIDER} is both asked for and disabled")
        if not providers:
            raise errors.Fail(f"{CPU_PROVIDER} is disabled, and there is no other provider")
        target = replace(target, falls_back=False)
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    if is_arm and options.added.entries.get("mlas.enable_gemm_fastmath_arm64_bfloat16") == "1":
        target = replace(target, precision="bf16")
    threads = options.intra_op_num_threads if options.use_per_session_threads else SETTINGS.threads
    return replace(target, threads=threads if threads > 0 else None)


def _supplied(file: File, added: Additions) -> dict[str, Any]:
    """The parser's options for the weights that do not come from the model's own files."""

    def own_bytes(arrays: dict[str, Array]) -> dict[str, Array]:
        return {name: x.flatten().view(np.uint8) for name, x in arrays.items()}

    if initializers := added.external_initializers | added.initializers:
        from .reading import check_initializers

        check_initializers(file, added.initializers, added.external_initializers)
    supplied = {
        "initializers": own_bytes(initializers),
        "files": own_bytes(added.files),
        "data_folder": added.entries.get(_DATA_FOLDER),
    }
    return {key: value for key, value in supplied.items() if value}


def _completed(output: NodeArg, info: "TensorInfo", inference: ShapeInference | None) -> NodeArg:
    """Where the inputs' shapes are fixed, the compiled model knows more than shape inference."""
    type_text = output.type or type_name(info.dtype)
    is_known = type_text.startswith("tensor") and None not in info.shape
    return NodeArg(output.name, type_text, info.shape if is_known else inference or output.shape)


def _save(file: File, options: SessionOptions, supplied: dict[str, Any]) -> None:
    from .reading import save

    path, entries = Path(options.optimized_model_filepath), options.added.entries
    data_file, least = entries.get(_SAVED_DATA_FILE, ""), int(entries.get(_SAVED_DATA_BYTES, 1024))
    try:
        save(file, path, options.added.sizes, supplied, data_file, least)
    except (OSError, ValueError) as error:
        raise errors.InvalidArgument(f"{path} cannot be written: {error}") from error


@contextmanager
def _as_their_errors() -> Iterator[None]:
    try:
        yield
    except FileFormatException as error:
        raise errors.InvalidProtobuf(str(error)) from error
    except UnsupportedOperatorException as error:
        kind = errors.Fail if error.custom_operators else errors.NotImplemented
        raise kind(str(error)) from error
    except (ArmnnException, OSError) as error:
        raise errors.Fail(str(error)) from error
