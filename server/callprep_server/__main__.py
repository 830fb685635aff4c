"""`python -m callprep_server` is the `callprep` command."""

import sys

from callprep_server.cli import main

if __name__ == "__main__":
    sys.exit(main())
