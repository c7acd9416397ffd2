"""From a backbone's feature maps to embeddings."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Readout(nn.Module):
    """The papers' readout: the last feature map, flattened."""

    def __init__(self, feature_maps: list[Tensor]) -> None:
        """`feature_maps` are those of any image; only their shapes matter."""
        super().__init__()

    def for_loss(self, feature_maps: list[Tensor]) -> Tensor:
        return feature_maps[-1].flatten(1)

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        return self.for_loss(feature_maps)

    def calibrate(self, feature_maps: list[Tensor]) -> None:
        """Fit what the readout stores, on the maps of clean training images."""


class PooledReadout(Readout):
    """Forgives shifts, and keeps the texture that the last block drops for want of classes that need it.

    The embedding joins two views: the last map, smoothed, and the channel covariance of the map before it.
    Each is scaled to unit length, centred on its training mean and scaled again.
    """

    layout_centre: Tensor
    texture_centre: Tensor

    def __init__(self, feature_maps: list[Tensor]) -> None:
        super().__init__(feature_maps)
        layout, texture = self._views(feature_maps)
        self.register_buffer("layout_centre", torch.zeros_like(layout[0]))
        self.register_buffer("texture_centre", torch.zeros_like(texture[0]))

    def for_loss(self, feature_maps: list[Tensor]) -> Tensor:
        size = feature_maps[-1].shape[-1]  # to 2 × 2; Apple's GPUs lack adaptive pooling for odd sizes
        return F.avg_pool2d(feature_maps[-1], (size + 1) // 2, stride=size // 2).flatten(1)

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        layout, texture = self._views(feature_maps)
        views = [F.normalize(layout - self.layout_centre), 0.7 * F.normalize(texture - self.texture_centre)]
        return F.normalize(torch.cat(views, dim=1))

    def calibrate(self, feature_maps: list[Tensor]) -> None:
        layout, texture = self._views(feature_maps)
        self.layout_centre.copy_(layout.mean(0))
        self.texture_centre.copy_(texture.mean(0))

    @staticmethod
    def _views(feature_maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        layout = F.avg_pool2d(feature_maps[-1], 3, stride=1, padding=1)
        positions = feature_maps[-2].flatten(2)
        deviations = positions - positions.mean(2, keepdim=True)
        covariance = deviations @ deviations.mT / positions.shape[2]
        return F.normalize(_signed_root(layout).flatten(1)), F.normalize(_signed_root(covariance).flatten(1))


READOUTS: dict[str, type[Readout]] = {"pooled": PooledReadout, "flat": Readout}


def _signed_root(values: Tensor) -> Tensor:
    """Evens out bursty channels. The offset keeps rounding errors near zero from being blown up."""
    return values * (values.abs() + 1e-4).rsqrt()
