"""The entry point of `rankmeter` and of `python -m rankmeter`."""

import sys

from ._cli.main import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
