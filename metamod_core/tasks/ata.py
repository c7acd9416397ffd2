"""Adversarial task augmentation (Wang and Deng, IJCAI 2021).

Half of the image tasks pass through a fresh random convolution. Then every input takes five steps up the gradient of
its task's loss. The steps are of a fixed RMS, set by `strength`, because no one rate suits every backbone.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from metamod_core.backbones.base import Backbone
from metamod_core.settings import Settings
from metamod_core.tasks.batch import Losses, TaskGenerator, Tasks, has_pixels

STEPS = 5
WIDEST = 15
# Of the whole ascent, to `strength`. An adversarial change hurts far more than a random one, and most of all when it
# is spread over thousands of pixels.
SIZE_FOR_PIXELS, SIZE_FOR_ROWS = 0.005, 0.1


class Ata(TaskGenerator):
    description = "Inputs moved up the loss's gradient (Wang and Deng 2021)"

    def __init__(self, backbone: Backbone, options: Settings) -> None:
        super().__init__(backbone, options)
        self.step_size = (SIZE_FOR_PIXELS if has_pixels(backbone) else SIZE_FOR_ROWS) * options.strength / STEPS

    def forward(self, tasks: Tasks, backbone: Backbone, losses: Losses) -> Tasks:
        inputs = torch.stack([_convolved(task) for task in tasks.inputs]) if has_pixels(backbone) else tasks.inputs
        for _ in range(STEPS):
            with torch.enable_grad():
                inputs = inputs.detach().requires_grad_()
                [slope] = torch.autograd.grad(losses(replace(tasks, inputs=inputs)).sum(), inputs)
            inputs = inputs.detach() + self.step_size * F.rms_norm(slope, slope.shape[1:], eps=1e-30)
        return replace(tasks, inputs=inputs)


def _convolved(images: Tensor) -> Tensor:
    """With a Xavier-initialised kernel of 1, 3, 5, 7, 11 or 15 px, as the middle of a larger one; or unchanged."""
    device = images.device
    choice = torch.randint(6, (), device=device)
    reach = choice + (choice - 3).clamp(min=0)
    inside = (torch.arange(WIDEST, device=device) - WIDEST // 2).abs() <= reach
    kernel = torch.randn(3, 3, WIDEST, WIDEST, device=device) * (inside[:, None] & inside) / (3**0.5 * (2 * reach + 1))
    convolved = F.conv2d(images.flatten(0, 1).movedim(-1, 1), kernel.to(images.dtype), padding=WIDEST // 2)
    return torch.where(torch.rand((), device=device) < 0.5, convolved.movedim(1, -1).reshape(images.shape), images)
