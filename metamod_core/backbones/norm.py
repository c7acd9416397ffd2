"""Batch norm within each task, with a scale and a shift that a task can move."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class TaskNorm(nn.Module):
    """Features are (tasks × images, channels, ...); a change is (tasks, 2, channels): Δγ, then Δβ.

    In training each task is normalised by its own statistics. Otherwise the stored ones are used, so that
    an image's embedding depends on no other image.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(channels))
        self.shift = nn.Parameter(torch.zeros(channels))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("variance", torch.ones(channels))

    def forward(self, features: Tensor, n_tasks: int, change: Tensor | None = None) -> Tensor:
        mean, variance = (None, None) if self.training else (self.mean, self.variance)

        def normalised(task: Tensor, index: int) -> Tensor:
            scale = self.scale if change is None else self.scale + change[index, 0]
            shift = self.shift if change is None else self.shift + change[index, 1]
            return F.batch_norm(task, mean, variance, scale, shift, training=self.training)

        if n_tasks == 1:
            return normalised(features, 0)
        return torch.cat([normalised(task, index) for index, task in enumerate(features.chunk(n_tasks))])

    def observe(self, features: Tensor, momentum: float) -> Tensor:
        """Move the stored statistics towards those of `features`, then normalise by them."""
        if momentum:
            F.batch_norm(features, self.mean, self.variance, training=True, momentum=momentum)
        return F.batch_norm(features, self.mean, self.variance, self.scale, self.shift)
