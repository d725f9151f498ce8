"""`python -m aan_plugin` is the `aan` command."""

import sys

from aan_plugin.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
