"""Arm NN for Python."""

from . import layers
from .backend_id import BackendId, Compute
from .exceptions import *
from .limits import Limits
from .network import Network
from .tensor import Quantization, Tensor, TensorInfo
