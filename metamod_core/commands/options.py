"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Data = Annotated[Path | None, typer.Option(help="The folder that holds named datasets. Default: $METAMOD_DATA.")]
TableOrJson = Annotated[Literal["table", "json"], typer.Option("--format", help="How to print the result.")]
