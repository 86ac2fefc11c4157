"""The exceptions and the plain classes."""

# ruff: noqa: F401, F403
from ..description import ModelMetadata, NodeArg
from ..errors import *
from ..options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ..providers import get_all_providers, get_available_providers
