"""What `import ai_edge_litert` finds after `armnn_compat.install()`."""

from armnn_compat.aliases import alias

alias("ai_edge_litert", "armnn_compat.litert")
