"""Every error that the runtime raises on purpose."""

from collections.abc import Iterable

FAILED = "it has failed"
"""How the reason starts with which a broken backend declines."""


class ArmnnException(RuntimeError):
    """The base of all our exceptions."""


class RuntimeException(ArmnnException):
    """A plugin or a device failed."""


class CancelledException(ArmnnException):
    """A run was stopped by its `timeout` or its `cancel` event."""


class InvalidArgumentException(ArmnnException, ValueError):
    """The caller passed something that cannot be used."""


class ParseException(ArmnnException):
    """A model file cannot be read."""


class FileFormatException(ParseException):
    """A file is not a model, or is so damaged that its outer format cannot be decoded."""


class UnsupportedOperatorException(ParseException, InvalidArgumentException):
    """A model has an operator that no parser rule, or no backend in use, supports."""

    def __init__(self, message: str, *, custom_operators: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.custom_operators = tuple(custom_operators)
        """Those that are no part of the model's format, so that only a plugin could run them."""


class LayerValidationException(ArmnnException):
    """A layer's descriptor and tensors do not fit together."""


class GraphValidationException(ArmnnException):
    """A network as a whole is malformed or over a limit."""


class BackendUnavailableException(ArmnnException):
    """A backend is installed, but cannot run on this machine."""


class BackendFault(BackendUnavailableException):
    """A backend has its hardware, but its toolchain or driver is broken."""


class ClRuntimeUnavailableException(BackendUnavailableException):
    """There is no usable OpenCL device."""
