"""A backbone with its preprocessing and its readout: all that is kept of a model at test time."""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from metamod_core.backbones import BACKBONES
from metamod_core.backbones.base import standardise
from metamod_core.backbones.readouts import READOUTS
from metamod_core.errors import InputError, choose

BATCH_SIZE = 32


class Encoder(nn.Module):
    """Embeds uint8 pixels, (images, height, width, 3)."""

    def __init__(self, backbone: str, readout: str) -> None:
        super().__init__()
        self.backbone = choose("backbone", backbone, BACKBONES)()
        size = self.backbone.image_size
        with torch.no_grad():
            feature_maps = self.backbone(torch.zeros(1, 2, size, size, 3))
        self.readout = choose("readout", readout, READOUTS)(feature_maps)
        self.loss_size = self.readout.for_loss(feature_maps).shape[1]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.readout(self.backbone(standardise(pixels)[None]))

    @torch.no_grad()
    def embed(self, pixels: Tensor) -> Tensor:
        return torch.cat([self(batch) for batch in pixels.split(BATCH_SIZE)])

    @torch.no_grad()
    def calibrate(self, pixels: Tensor) -> None:
        """Take the stored statistics from clean, shuffled images: those seen in training were modulated."""
        batches = [standardise(batch)[None] for batch in pixels.split(BATCH_SIZE)]
        for seen, batch in enumerate(batches):
            self.backbone.observe(batch, momentum=1 / (seen + 1))
        self.readout.calibrate([torch.cat(maps) for maps in zip(*map(self.backbone, batches), strict=True)])


def load_weights(module: nn.Module, file: Path, prefix: str = "") -> None:
    """Fill `module` from the tensors in `file` whose names start with `prefix`."""
    try:
        tensors = safetensors.torch.load_file(file).items()
        module.load_state_dict({name.removeprefix(prefix): t for name, t in tensors if name.startswith(prefix)})
    except (SafetensorError, RuntimeError) as error:
        raise InputError(f"{file} is damaged, or does not match the config beside it.") from error
