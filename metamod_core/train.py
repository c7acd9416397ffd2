"""`python -m metamod_core.train` is `metamod train`."""

import sys

from metamod_core.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
