"""What `import tflite_runtime` finds after `armnn_compat.install()`."""

from armnn_compat.aliases import alias

alias("tflite_runtime", "armnn_compat.litert")
