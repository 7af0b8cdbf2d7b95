"""`python -m ldsproof`."""

import sys

from ldsproof.cli import main

if __name__ == "__main__":
    sys.exit(main())
