"""What stands behind one of PyArmNN's objects, whose public names are Arm NN's and no others."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Facade(Generic[T]):
    """An object for programs. The rest of this package works with its `backing`."""

    def __init__(self, state: T) -> None:
        self._backing = state


def backing(facade: Facade[T]) -> T:
    return vars(facade)["_backing"]
