"""Every error that the runtime raises on purpose."""

FAILED = "it has failed"
"""How the reason starts with which a broken backend declines."""


class ArmnnException(RuntimeError):
    """The base of all our exceptions."""


class RuntimeException(ArmnnException):
    """A plugin or a device failed."""


class InvalidArgumentException(ArmnnException, ValueError):
    """The caller passed something that cannot be used."""


class ParseException(ArmnnException):
    """A model file cannot be read."""


class UnsupportedOperatorException(ParseException, InvalidArgumentException):
    """A model has an operator that no parser rule, or no backend in use, supports."""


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
