"""A CompiledModel's environment. It tells LiteRT where its libraries are; we need none."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class EnvironmentOptions:
    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""


@dataclass(frozen=True, eq=False)
class Environment:
    options: EnvironmentOptions

    @classmethod
    def create(cls, options: EnvironmentOptions | str | None = None, **paths: Any) -> Self:
        if not isinstance(options, EnvironmentOptions):
            return cls(EnvironmentOptions(**{"runtime_path": options, **paths}))
        if any(paths.values()):
            raise ValueError("give either `options` or paths")
        return cls(options)

    def close(self) -> None:
        """It holds nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
