"""`python app.py` is `metamod app`. It is also the entry point of the Space."""

import sys

from metamod_core.cli import main

if __name__ == "__main__":
    main(["app", *sys.argv[1:]])
