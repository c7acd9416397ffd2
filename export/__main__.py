"""`python -m export` is `metamod export`."""

import sys

from metamod_core.cli import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
