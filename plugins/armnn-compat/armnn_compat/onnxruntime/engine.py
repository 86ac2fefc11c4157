"""One loaded model. A session keeps it as `_sess`, as ONNX Runtime's does its native half."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from armnn_core import ArmnnException, InvalidArgumentException

from ..files import Array, File
from . import loading
from .errors import Fail, InvalidArgument
from .feeds import Feeds
from .options import RunOptions, SessionOptions
from .providers import CPU_PROVIDER, ProviderOptions, Providers, choose
from .values import OrtValue

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .binding import IOBinding
    from .profiling import Profiler


class Engine:
    def __init__(
        self,
        file: File,
        options: SessionOptions,
        providers: Providers | None,
        provider_options: ProviderOptions | None,
    ) -> None:
        self._profiler = profiler = _profiler(options)
        self.get_profiling_start_time_ns = profiler.start_time_ns if profiler else 0
        target, used = choose(providers or options.added.providers, provider_options)
        self.providers: dict[str, dict[str, str]] = used | {CPU_PROVIDER: {}}
        self._model, self.description = loading.load(file, options, target, used)
        self.feeds = Feeds(self.description)
        self._output_types = {x.name: x.type for x in self.description.outputs}
        if profiler:
            profiler.note_load()
            self._write_profile = weakref.finalize(self, profiler.write)

    def run(
        self,
        names: Iterable[str],
        feed: Mapping[str, Any],
        run_options: RunOptions | None,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        """Outputs that have `buffers` are written straight to them."""
        names, values = self._checked(names), self.feeds.convert(feed)
        stop: Any = None if run_options is None else _Termination(run_options)
        if stop and stop.is_set():
            raise Fail("the run was stopped by RunOptions.terminate")
        try:
            if profiler := self._profiler:
                profiler.note_run(profile := self._model.profile(values))
                results = profile.outputs
                for name, buffer in (buffers or {}).items():
                    _fill(name, buffer, results[name])
            else:
                results = self._model.run(values, out=buffers, cancel=stop)
        except InvalidArgumentException as error:
            raise InvalidArgument(str(error)) from error
        except ArmnnException as error:
            raise Fail(str(error)) from error
        return [results[name] for name in names]

    def run_with_ort_values(
        self,
        feed: Mapping[str, OrtValue],
        names: Iterable[str],
        run_options: RunOptions | None,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[OrtValue]:
        results = self.run(names := self._checked(names), feed, run_options, buffers)
        return [OrtValue(x, self._output_types[name]) for name, x in zip(names, results)]

    def run_with_iobinding(self, binding: "IOBinding", run_options: RunOptions | None) -> None:
        binding.run_on(self, run_options)

    def run_async(
        self,
        names: Iterable[str],
        feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None,
    ) -> None:
        import logging

        feed = dict(feed)

        def work() -> None:
            try:
                outputs, message = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                logging.getLogger("armnn").exception("the callback of run_async failed")

        self._worker.submit(work)

    def end_profiling(self) -> str:
        profiler, self._profiler = self._profiler, None
        return (profiler and self._write_profile()) or ""

    @cached_property
    def _worker(self) -> "Executor":
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(1, "armnn-run-async")

    def _checked(self, names: Iterable[str]) -> list[str]:
        if isinstance(names, str):
            raise TypeError(f"output_names is a list, such as [{names!r}]")
        for name in (names := list(names)):
            if name not in self._output_types:
                kind = InvalidArgument if isinstance(name, str) else TypeError
                raise kind(f"there is no output {name!r} in {list(self._output_types)}")
        return names


class _Termination:
    """`RunOptions.terminate`, as the event that cancels a run."""

    def __init__(self, options: RunOptions) -> None:
        if not isinstance(options, RunOptions):
            raise TypeError(f"run_options is a {type(options).__name__}, not RunOptions")
        self._options = options

    def is_set(self) -> bool:
        return self._options.terminate


def _fill(name: str, buffer: Array, result: Array) -> None:
    if (found := (result.dtype, result.shape)) != (bound := (buffer.dtype, buffer.shape)):
        raise InvalidArgument(f'output "{name}" is {found}, but its buffer is {bound}')
    buffer[...] = result


def _profiler(options: SessionOptions) -> "Profiler | None":
    if not options.enable_profiling:
        return None
    from .profiling import Profiler

    return Profiler(options.profile_file_prefix)
