"""Export of timm's pretrained networks, alone or joined."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from metamod_core.exporting.onnx_export import check_parity, export_encoder
from metamod_core.exporting.quantising import quantise
from metamod_core.files import replacing
from metamod_core.models.pretrained import Pretrained

LARGEST_NATIVE_SIZE, USUAL_SIZE = 384, 224
INT8_TOLERANCE = 0.3  # a cosine of 0.95


def hub_id_of(name: str) -> str | None:
    """Where timm keeps the weights of a model that it knows by `name`."""
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # an unknown tag
        return None
    return config.hf_hub_id if config else None


class JoinedEncoder(nn.Module):
    """Embeds uint8 pixels as the networks' unit-length features, weighted and joined."""

    def __init__(self, pretrained: Pretrained, weight_files: Sequence[Path]) -> None:
        super().__init__()
        names = [network.hub_id.removeprefix("timm/") for network in pretrained.networks]
        self.configs: list[Any] = [timm.get_pretrained_cfg(name) for name in names]
        native_size = self.configs[0].input_size[-1]
        self.image_size: int = pretrained.image_size or (
            native_size if native_size <= LARGEST_NATIVE_SIZE or "dinov2" not in names[0] else USUAL_SIZE
        )
        self.weights = [network.weight for network in pretrained.networks]
        self.networks = nn.ModuleList(map(self._create, names, self.configs, weight_files))

    def forward(self, pixels: Tensor) -> Tensor:
        views = []
        for network, config, weight in zip(self.networks, self.configs, self.weights, strict=True):
            images = (pixels.float() - 255 * torch.tensor(config.mean)) / (255 * torch.tensor(config.std))
            views.append(weight * F.normalize(network(images.permute(0, 3, 1, 2))))
        return F.normalize(torch.cat(views, dim=1))

    def _create(self, name: str, config: Any, file: Path) -> nn.Module:
        resized = config.fixed_input_size and config.input_size[-1] != self.image_size
        options: dict[str, Any] = {"img_size": self.image_size} if resized else {}
        overlay = {"file": str(file), "custom_load": False}
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **options)
        if isinstance(network, timm.models.MobileNetV3):
            # Its head's hidden layer is fitted to ImageNet's classes; the layer before transfers better.
            network.conv_head = network.norm_head = network.act2 = nn.Identity()
        return network


def export_pretrained(pretrained: Pretrained, weight_files: Sequence[Path], file: Path) -> None:
    encoder = JoinedEncoder(pretrained, weight_files)
    with replacing(file) as draft:
        export_encoder(encoder, encoder.image_size, draft)
        if pretrained.int8:
            quantise(encoder, encoder.image_size, draft)
            check_parity(encoder, encoder.image_size, draft, INT8_TOLERANCE)
