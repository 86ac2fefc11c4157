"""ONNX Runtime's exceptions. Some are never raised here, but programs name them in `except`."""

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class Fail(Exception):
    """A model cannot be loaded or run."""


class InvalidArgument(Exception):
    """An input or a name does not fit the model."""


class NoSuchFile(Exception):
    """The model's file is missing."""


class NoModel(Exception):
    pass


class EngineError(Exception):
    pass


class RuntimeException(Exception):
    pass


class InvalidProtobuf(Exception):
    """The file is not an ONNX model."""


class ModelLoaded(Exception):
    pass


class NotImplemented(Exception):
    """The model or an option needs something that is not supported."""


class InvalidGraph(Exception):
    """The model is malformed."""


class EPFail(Exception):
    pass


class DeviceReset(Exception):
    pass


class NotFound(Exception):
    pass


class ModelRequiresCompilation(Exception):
    pass


class ModelLoadCanceled(Exception):
    """The options' flag for cancelling was set."""
