"""The error for mistakes that a user can mend."""

from collections.abc import Mapping
from typing import TypeVar

Entry = TypeVar("Entry")


class InputError(ValueError):
    """Its message names the cause and the remedy; the CLI and the app show it with no traceback."""


def choose(kind: str, name: str, choices: Mapping[str, Entry]) -> Entry:
    if name not in choices:
        raise InputError(f"Unknown {kind} '{name}'. Choose from: {', '.join(choices)}.")
    return choices[name]
