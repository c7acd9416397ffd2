"""Export of the models trained here."""

from pathlib import Path

from metamod_core.backbones.encoder import Encoder, load_weights
from metamod_core.exporting.onnx_export import export_encoder
from metamod_core.models.folder import WEIGHTS, ModelConfig


def export_model(folder: Path, file: Path) -> float:
    """Write a model's encoder, without its modulators, and return its difference from torch."""
    config = ModelConfig.read(folder)
    encoder = Encoder(config.backbone, config.readout)
    load_weights(encoder, folder / WEIGHTS, prefix="encoder.")
    return export_encoder(encoder, config.image_size, file)
