"""Tasks drawn and augmented on the training device, from images that stay there as uint8."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from metamod_core.backbones.base import standardise
from metamod_core.data.episodes import EpisodeShape
from metamod_core.tasks.batch import Tasks

JITTER = 0.1
CROP_SHARE = 16 / 21  # 64 px of 84


class TaskSampler:
    def __init__(
        self, pixels: Tensor, members: Sequence[np.ndarray], shape: EpisodeShape, n_tasks: int, augment: bool
    ) -> None:
        self.pixels, self.shape, self.n_tasks, self.augment = pixels, shape, n_tasks, augment
        # A row of image positions per class, padded with -1.
        rows = nn.utils.rnn.pad_sequence(list(map(torch.tensor, members)), batch_first=True, padding_value=-1)
        self.members = rows.to(pixels.device)

    def sample(self) -> Tasks:
        device, n_classes = self.pixels.device, len(self.members)
        classes = torch.rand(self.n_tasks, n_classes, device=device).topk(self.shape.n_way).indices
        candidates = self.members[classes]
        priority = torch.rand(candidates.shape, device=device) - 2 * (candidates < 0)
        positions = candidates.gather(2, priority.topk(self.shape.n_shot + self.shape.n_query).indices)
        images = self._augmented(positions) if self.augment else standardise(self.pixels[positions])
        shares = (classes[..., None, None] == torch.arange(n_classes, device=device)).float()
        return Tasks(images, shares.expand(*positions.shape, -1), self.shape.n_shot)

    def _augmented(self, positions: Tensor) -> Tensor:
        """Whole-pixel crops, flips, and a little brightness and contrast. Resampling would cost accuracy."""
        device, size = self.pixels.device, self.pixels.shape[1]
        crop = round(size * CROP_SHARE)
        windows = self.pixels.unfold(1, crop, 1).unfold(2, crop, 1).movedim(3, -1)
        top, left = torch.randint(size - crop + 1, (2, *positions.shape), device=device)
        crops = windows[positions, top, left].contiguous()
        flip, contrast, brightness = torch.randn(3, *positions.shape, 1, 1, 1, device=device)
        images = standardise(torch.where(flip > 0, crops.flip(-2), crops))
        return images.mul_(1 + JITTER * contrast).add_(2 * JITTER * brightness)
