"""ONNX Runtime's inference interface."""

from ..aliases import ONNXRUNTIME_VERSION
from . import capi as capi
from .capi.onnxruntime_inference_collection import *  # noqa: F403
from .description import ModelMetadata as ModelMetadata
from .description import NodeArg as NodeArg
from .devices import *  # noqa: F403
from .environment import *  # noqa: F403
from .options import *  # noqa: F403
from .providers import get_all_providers as get_all_providers
from .providers import get_available_providers as get_available_providers

__version__ = version = ONNXRUNTIME_VERSION
package_name = "onnxruntime"
cuda_version = ""
