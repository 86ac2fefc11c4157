"""InferenceSession."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_core import ArmnnException, InvalidArgumentException, TensorInfo
from armnn_core.backend import Array

from . import loading
from .binding import IOBinding
from .description import ModelMetadata, NodeArg
from .errors import Fail, InvalidArgument
from .options import RunOptions, SessionOptions
from .providers import ProviderOptions, Providers, choose
from .values import OrtValue, type_name

Names = Sequence[str] | None


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **tuning: Any,
    ) -> None:
        self._source = loading.read(path_or_bytes)
        self._options = sess_options or SessionOptions()
        self._fixed_sizes = dict(self._options.free_dimensions)
        self._expected = {**self._source.inputs, **self._source.optional_inputs}
        self._worker = ThreadPoolExecutor(1, "armnn-run-async")  # Its thread starts on first use.
        # Libraries read these two, though they are private in ONNX Runtime too.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        for option in "enable_profiling", "optimized_model_filepath":
            if getattr(self._options, option):
                warnings.warn(f"SessionOptions.{option} writes no file on Arm NN", stacklevel=2)
        self.set_providers(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        target, used = choose(providers, provider_options)
        threads = self._options.intra_op_num_threads
        shapes = {
            argument.name: [size if isinstance(size, int) else None for size in argument.shape]
            for argument in self.get_inputs()
            if self._fixed_sizes.keys() & set(self._source.dimension_names.get(argument.name, ()))
        }
        target = replace(target, threads=threads if threads > 0 else None)
        self._model, self._providers = loading.load(self._source, target, shapes), used

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._providers

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_inputs(self) -> list[NodeArg]:
        return self._described(self._source.inputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._described(self._source.optional_inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._described(self._model.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata.of(self._source.header)

    def run(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        self._check_names(output_names, input_feed)
        if run_options is not None and run_options.terminate:
            raise Fail("the run was stopped by RunOptions.terminate")
        arrays = {name: self._as_array(name, value) for name, value in input_feed.items()}
        try:
            results = self._model.run(arrays)
        except InvalidArgumentException as error:
            raise InvalidArgument(str(error)) from error
        except ArmnnException as error:
            raise Fail(str(error)) from error
        return [results[name] for name in output_names or results]

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and any error's message."""
        self._require_inputs(input_feed)
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                logging.getLogger("armnn").exception("the callback of run_async failed")

        self._worker.submit(work)

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding.run(run_options)

    def end_profiling(self) -> str:
        """No file is written; `armnn profile` times a model's layers."""
        return ""

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on other providers."""

    def enable_fallback(self) -> None:
        """A run that fails is never tried again on other providers."""

    def _described(self, infos: Mapping[str, TensorInfo]) -> list[NodeArg]:
        names, unranked = self._source.dimension_names, self._source.unranked_inputs
        return [
            NodeArg.of(
                name,
                info.with_shape(()) if name in unranked else info,
                names.get(name, ()),
                self._fixed_sizes,
            )
            for name, info in infos.items()
        ]

    def _require_inputs(self, feed: Mapping[str, Any]) -> None:
        if missing := [name for name in self._source.inputs if name not in feed]:
            raise ValueError(f"the inputs {missing} are missing; the feed has {list(feed)}")

    def _check_names(self, output_names: Names, feed: Mapping[str, Any]) -> None:
        self._require_inputs(feed)
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list, such as [{output_names!r}]")
        for name in output_names or ():
            if name not in self._model.outputs:
                raise InvalidArgument(f'there is no output "{name}" in {list(self._model.outputs)}')

    def _as_array(self, name: str, value: Any) -> Array:
        """Lists take the input's type. Arrays must have it, where the core would convert."""
        if name not in self._expected:
            raise InvalidArgument(f'there is no input "{name}" in {list(self._expected)}')
        dtype = self._expected[name].dtype
        if isinstance(value, list):
            return np.array(value, dtype)
        if not isinstance(value, np.ndarray | OrtValue):
            raise RuntimeError(f'input "{name}" is a {type(value).__name__}, not an array')
        array = np.asarray(value)
        if array.dtype != dtype:
            raise InvalidArgument(
                f'input "{name}" is {type_name(array.dtype)}; the model takes {type_name(dtype)}'
            )
        return array
