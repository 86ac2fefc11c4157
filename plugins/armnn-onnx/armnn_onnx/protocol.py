"""This parser's part of the parser protocol: the file's own messages, and these `parser_options`.

| Option | Value |
|---|---|
| `data_folder` | The folder of the external data, in place of the model's own |
| `files` | The bytes of external files by their locations, as uint8 arrays that nothing changes |
| `initializers` | Likewise, the bytes that replace those of initializers, by name |
| `unranked_scalars` | Whether an input that is declared as a scalar may have any shape |
"""

from .reader import graphs_of, read_message
from .tensors import text

__all__ = ["graphs_of", "read_message", "text"]
