"""The rule for each operator, and the operators that are refused."""

from armnn_core import layers
from armnn_core.compiler.parsing import RuleTable, Value

from ..node import Node, Rule, require_shape
from ..records import OperatorRecord

BUILTINS: RuleTable[Rule] = RuleTable(
    __name__,
    (
        *("elementwise", "movement", "products", "spatial", "reduction", "control", "indexing"),
        *("generation", "recurrent", "suppression", "signal", "random", "hash_tables"),
    ),
)
CUSTOM: RuleTable[Rule] = RuleTable(__name__, ["custom"])
LINKED = ("HASHTABLE", "HASHTABLE_IMPORT", "VAR_HANDLE")
"""These need no rule: `linking` resolves them."""

REFUSED: dict[str, str] = dict.fromkeys(
    ["CALL", "STABLEHLO_CASE", "STABLEHLO_WHILE"], "this form of control flow"
)
"""Operators that no backend could claim as a StandIn layer, with the reason."""


def rule_for(operator: OperatorRecord) -> Rule | None:
    return (CUSTOM if operator.is_custom else BUILTINS).get(operator.name)


def refusal_of(operator: OperatorRecord) -> str | None:
    return None if operator.is_custom else REFUSED.get(operator.name)


def stand_in(node: Node) -> list[Value]:
    """The rule for an unknown operator, whose output shapes only the file can give."""
    operator = node.operator
    given = [position for position in range(len(operator.inputs)) if node.has(position)]
    for position in given:
        shape, expected = node.input(position).shape, node.declared(position).shape
        require_shape(
            shape,
            expected,
            f"the shapes of its outputs are known for an input of shape {expected}, not {shape}",
        )
    node.ignore(*operator.stated)  # They are for the backend that claims it.
    descriptor = layers.StandIn(operator.name, tuple(node.results), dict(operator.options))
    return node.add_many(descriptor, *map(node.input, given))
