"""Meta-Dropout (Lee, Nam, Yang and Hwang, ICLR 2020): MAML that learns how to perturb its support set.

Each layer has a twin whose output is m, and its own output is multiplied by softplus(c + m + ε). The logits get
Gaussian noise of a learned scale. Twins learn only in the outer loop. ε is standard normal in inner steps, and 0 for
queries.

Without the offset c, noise drowns the support set, and a twin can only outgrow it. Every layer then squares its input,
and a query that is unlike the support set overflows.
"""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from metamod_core.backbones.encoder import Encoder
from metamod_core.learners.base import LearnerOptions
from metamod_core.learners.maml import LEARNED_HEAD, Maml, defaults_with
from metamod_core.learners.task_network import Task, Weights

WEAK_NOISE = {"gate_offset": 8.0, "noise_draws": 2}  # it needs few draws, and each costs a pass


class Perturbed(nn.Module):
    """`draw` is empty for ε = 0. Otherwise it seeds ε at test time, so that adapting gives one answer."""

    draw: Tensor

    def __init__(self, layer: nn.Conv2d | nn.Linear, offset: float) -> None:
        super().__init__()
        self.layer, self.twin, self.offset = layer, copy.deepcopy(layer), offset
        nn.init.zeros_(self.twin.weight)
        self.register_buffer("draw", torch.empty(0), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        mean = self.twin(features) + self.offset
        noise = _noise(mean, None if self.training else int(self.draw)) if self.draw.numel() else 0
        return self.layer(features) * F.softplus(mean + noise)


class MetaDropout(Maml):
    description = "MAML with learned multiplicative noise (Lee et al. 2020)"
    defaults = defaults_with(LEARNED_HEAD | WEAK_NOISE, WEAK_NOISE)
    needs_learned_head = True

    def __init__(self, encoder: Encoder, options: LearnerOptions) -> None:
        layers = {n: each for n, each in encoder.backbone.named_modules() if isinstance(each, nn.Conv2d | nn.Linear)}
        for name, layer in layers.items():
            encoder.backbone.set_submodule(name, Perturbed(layer, options.gate_offset))
        super().__init__(encoder, options)
        self.perturbed, self.logit_spread = list(layers), nn.Linear(encoder.loss_size, 1)

    def adapts(self, name: str) -> bool:
        return ".twin." not in name

    def inner_loss(self, weights: Weights, task: Task, step: int) -> Tensor:
        losses, count = [], self.options.noise_draws
        for draw in range(1 if self.training else count):
            seed = (step * count + draw) * (len(self.perturbed) + 1)
            draws = {f"{name}.draw": torch.tensor([seed + 1 + place]) for place, name in enumerate(self.perturbed)}
            features = replace(task, overrides=draws).support_features(weights)
            logits = task.logits(weights, features)
            noise = F.softplus(self.logit_spread(features)) * _noise(logits, None if self.training else seed)
            losses.append(task.support_loss(logits + noise))
        return torch.stack(losses).mean()


def _noise(like: Tensor, seed: int | None) -> Tensor:
    if seed is None:
        return torch.randn_like(like)
    return torch.randn(like.shape, generator=torch.Generator().manual_seed(seed)).to(like)
