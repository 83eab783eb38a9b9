"""`python -m livescope`."""

import sys

from livescope._native.command import main

if __name__ == "__main__":
    sys.exit(main())
