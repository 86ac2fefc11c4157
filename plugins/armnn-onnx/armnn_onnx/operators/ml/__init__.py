"""The domain `ai.onnx.ml`: the models and the preprocessing of scikit-learn and its kind.

Where the standard is vague, these do what ONNX Runtime does, since the converters are tested on it.
"""

from ...call import Rule
from . import features, linear, trees

RULES: dict[str, Rule] = {
    f"ai.onnx.ml.{name}": rule
    for name, rule in (features.RULES | linear.RULES | trees.RULES).items()
}
RULES["com.microsoft.CDist"] = linear.distances
