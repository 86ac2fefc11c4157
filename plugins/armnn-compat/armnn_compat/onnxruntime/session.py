"""InferenceSession.

Its private attributes are those of ONNX Runtime's, and no others: packages read them, and their
subclasses add more.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from .binding import IOBinding
from .description import ModelMetadata, NodeArg
from .devices import OrtEpDevice, OrtMemoryInfo
from .engine import Engine
from .options import RunOptions, SessionOptions
from .providers import CPU_PROVIDER, ProviderOptions, Providers
from .values import OrtValue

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
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options is a {type(sess_options).__name__}, not SessionOptions")
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options_initial = sess_options
        self._enable_fallback = bool(int(tuning.get("enable_fallback", True)))
        self._fallback_providers = [CPU_PROVIDER]
        self._read_config_from_model = bool(int(tuning.get("read_config_from_model", False)))
        self._create_inference_session(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        self._create_inference_session(providers, provider_options)

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo()] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo()] * len(self._outputs_meta)

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice()] * len(self._inputs_meta)

    def run(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        self._validate_input(input_feed.keys())
        names = output_names or [x.name for x in self._outputs_meta]
        return self._sess.run(names, input_feed, run_options)

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and any error's message."""
        self._validate_input(input_feed.keys())
        names = output_names or [x.name for x in self._outputs_meta]
        self._sess.run_async(names, input_feed, callback, user_data, run_options)

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        self._validate_input(input_dict_ort_values.keys())
        names = output_names or [x.name for x in self._outputs_meta]
        return self._sess.run_with_ort_values(input_dict_ort_values, names, run_options)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        self._sess.run_with_iobinding(iobinding, run_options)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def end_profiling(self) -> str:
        """Write the profile and give its file's name; "" if the session is not being profiled."""
        return self._sess.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on other providers, whatever this says."""
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def get_tuning_results(self) -> list[Any]:
        """No provider here is tunable, as ONNX Runtime's for the CPU is not."""
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        if results and error_on_invalid:
            raise RuntimeError("no provider takes tuning results")

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """They choose between speed and efficiency, on providers that are not here."""

    def _create_inference_session(
        self,
        providers: Providers | None,
        provider_options: ProviderOptions | None,
        disabled_optimizers: object = None,
    ) -> None:
        options = self._sess_options_initial or SessionOptions()
        file = Path(self._model_path or "") if self._model_bytes is None else self._model_bytes
        self._sess = engine = Engine(file, options, providers, provider_options)
        self._sess_options = options
        self._inputs_meta = list(engine.description.inputs)
        self._outputs_meta = list(engine.description.outputs)
        self._overridable_initializers = list(engine.description.overridable_initializers)
        self._model_meta = engine.description.metadata
        self._providers, self._provider_options = list(engine.providers), engine.providers
        self._profiling_start_time_ns = engine.get_profiling_start_time_ns

    def _validate_input(self, feed_input_names: Collection[str]) -> None:
        if missing := [
            x.name
            for x in self._inputs_meta
            if x.name not in feed_input_names and not x.type.startswith("optional")
        ]:
            raise ValueError(
                f"the inputs {missing} are missing; the feed has {list(feed_input_names)}"
            )
