"""What every backbone offers to task generators and learners."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from metamod_core.backbones.norm import TaskNorm

# For some blocks, by index, each task's (Δγ, Δβ) as (tasks, 2, channels).
Modulation = Mapping[int, Tensor]

PIXEL_MEAN, PIXEL_SPREAD = 115.0, 69.0


def standardise(pixels: Tensor) -> Tensor:
    return (pixels.float() - PIXEL_MEAN) / PIXEL_SPREAD


class Block(nn.Module):
    """A transform, a modulable norm and a ReLU, on (tasks × images, channels, height, width)."""

    def __init__(self, transform: nn.Module, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.transform = transform
        self.norm = TaskNorm(channels)

    def forward(self, features: Tensor, n_tasks: int, change: Tensor | None = None) -> Tensor:
        return self.norm(self.transform(features), n_tasks, change).relu_()

    def observe(self, features: Tensor, momentum: float) -> Tensor:
        return self.norm.observe(self.transform(features), momentum).relu_()


class Backbone(nn.Module):
    """A run of blocks over standardised images, (tasks, images, height, width, 3)."""

    image_size: int

    def __init__(self, blocks: Sequence[Block]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.channels = [block.channels for block in blocks]

    def forward(self, images: Tensor, modulation: Modulation | None = None) -> list[Tensor]:
        """Each block's output, (tasks × images, channels, height, width)."""
        features, feature_maps = _channels_first(images), []
        for index, block in enumerate(self.blocks):
            features = block(features, images.shape[0], (modulation or {}).get(index))
            feature_maps.append(features)
        return feature_maps

    def observe(self, images: Tensor, momentum: float) -> list[Tensor]:
        """Each block's mean activation per task, (tasks, channels), under the stored norm statistics.

        The statistics first move towards those of `images`, by `momentum`.
        """
        features, summaries = _channels_first(images), []
        for block in self.blocks:
            assert isinstance(block, Block)
            features = block.observe(features, momentum)
            summaries.append(features.float().mean((2, 3)).unflatten(0, images.shape[:2]).mean(1))
        return summaries


def _channels_first(images: Tensor) -> Tensor:
    # Only the strides change: the memory stays channels-last, which convolutions run fastest on.
    return images.flatten(0, 1).permute(0, 3, 1, 2)
