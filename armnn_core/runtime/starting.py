"""The state that a session starts from: zeros of shapes that suit the model, or the caller's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..exceptions import ArmnnException, InvalidArgumentException, RuntimeException
from ..graph.ports import Ports
from ..graph.tensor import Array, Shape
from .compiled_model import CompiledModel
from .dispatcher import Dispatcher, Found
from .executable import Dimension, Executable, Variable
from .state import State


def find_first(
    dispatcher: Dispatcher, state: State, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]
) -> Found:
    """The executable for a first run. `state` becomes the zeros that it takes.

    A file does not say which open axis of a state grows and which is a batch, but its graph does.
    So the possible starts are tried in turn, until one is empty just where the graph lets it grow.
    """
    model = dispatcher.model
    valid: list[Mapping[str, int | Dimension]] = []
    errors: list[ArmnnException] = []
    right: set[tuple[str, int | Dimension]] = set()
    tried: list[dict[str, Shape]] = []

    def find(start: Mapping[str, int | Dimension]) -> Found:
        state.start(_shapes_at(model, start, shapes))
        return dispatcher.find(*state.joined(shapes, arrays))

    for start in model.starts:
        if (sized := _shapes_at(model, start, shapes)) in tried or start.items() & right != right:
            continue
        tried.append(sized)
        try:
            found = find(start)
        except RuntimeException:
            raise
        except ArmnnException as error:
            errors.append(error)
            continue
        if not (wrong := _unsuited(model, start, found[0])):
            break
        right |= {(label, size) for label, size in start.items() if label not in wrong}
        valid.append(start)
    else:
        if not valid:
            raise errors[0]
        dispatcher.keep_starts(valid[:1])
        return find(valid[0])
    dispatcher.keep_starts(sorted(model.starts, key=lambda x: x is not start))
    return found


def _shapes_at(
    model: CompiledModel, start: Mapping[str, int | Dimension], given: Mapping[str, Shape]
) -> dict[str, Shape]:
    sizes = {label: x if isinstance(x, int) else given[x[0]][x[1]] for label, x in start.items()}
    return {
        name: tuple(sizes[label] if label else n for label, n in zip(x.labels, x.info.shape))
        for name, x in model.feedback.items()
    }


def _unsuited(
    model: CompiledModel, start: Mapping[str, int | Dimension], executable: Executable
) -> set[str]:
    """The labels of the axes that start empty but do not grow, or the other way round."""
    return {
        label
        for name, feedback in model.feedback.items()
        for axis, label in enumerate(feedback.labels)
        if label
        and (name, axis) not in (executable.growing if start[label] == 0 else executable.steady)
    }


def checked_state(
    model: CompiledModel, values: Mapping[str, Any]
) -> tuple[dict[str, Array], tuple[Variable, ...]]:
    """Copies of a caller's values for all the variables, and those variables."""
    if not isinstance(values, Mapping):
        raise InvalidArgumentException(f"state maps names to arrays; it is {type(values).__name__}")
    variables = tuple(Variable(name, x.info) for name, x in model.feedback.items())
    variables = model.executables[0].variables if model.executables else variables
    if values.keys() != (infos := {x.name: x.info for x in variables}).keys():
        odd = min(values.keys() ^ infos.keys(), key=str)
        problem = "is missing" if odd in infos else "does not exist"
        raise InvalidArgumentException(f'the state "{odd}" {problem}')
    arrays = {name: np.array(x) for name, x in Ports(infos, {}).bind([values]).items()}
    first: dict[str, tuple[str, int]] = {}
    for name, feedback in model.feedback.items():
        for label, size in zip(feedback.dimension_names, arrays[name].shape):
            other, wanted = first.setdefault(label, (name, size))
            if label and size != wanted:
                raise InvalidArgumentException(
                    f'{label} is {size} in the state "{name}", but {wanted} in "{other}"'
                )
    return arrays, variables
