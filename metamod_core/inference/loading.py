"""From a model's name to its encoder."""

from metamod_core.models.encoder import OnnxEncoder
from metamod_core.models.folder import ENCODER, locate_model, open_encoder


def load_encoder(model: str) -> OnnxEncoder:
    folder = locate_model(model)
    if not (folder / ENCODER).exists():  # a run that was stopped early
        from metamod_core.exporting.models import export_in_place

        export_in_place(folder)
    return open_encoder(folder)
