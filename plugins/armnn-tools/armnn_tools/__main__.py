"""`python -m armnn_tools` is the `armnn` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
