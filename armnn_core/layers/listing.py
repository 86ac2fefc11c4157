"""The public layer types by name."""

from collections.abc import Iterator, Mapping

from .. import layers

_NAMES = tuple(x for x in layers.__all__ if x not in ("SAME", "Descriptor", "Elementwise"))


class _LayerTypes(Mapping[str, type[layers.Descriptor]]):
    """Listing the names imports none of the types."""

    def __getitem__(self, name: str) -> type[layers.Descriptor]:
        if name not in _NAMES:
            raise KeyError(name)
        return getattr(layers, name)

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


LAYER_TYPES = _LayerTypes()
