import logging
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)


def export(
    model: Annotated[str, typer.Argument(help="A model's name, folder or Hub id.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
) -> None:
    """Write a model's encoder as ONNX, checked against torch."""
    from metamod_core.exporting.models import export_model
    from metamod_core.models.folder import ENCODER, locate_model

    difference = export_model(locate_model(model), out / ENCODER)
    log.info("ONNX Runtime agrees with torch to %.1e.", difference)
    print(out / ENCODER)
