"""What `import onnxruntime` finds after `armnn_compat.install()`."""

from armnn_compat.aliases import alias

alias("onnxruntime", "armnn_compat.onnxruntime")
