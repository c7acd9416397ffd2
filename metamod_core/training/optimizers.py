"""Optimisers whose learning rate is a tensor, so that a CUDA graph can replay them as it changes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
MUON_RATE = 2.0  # as a multiple of Adam's


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al. 2024).

    torch's own takes only matrices, and reads its learning rate on the host.
    """

    def __init__(self, filters: list[Tensor], rate: Tensor) -> None:
        super().__init__(filters, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate = MUON_RATE * group["lr"]
            for weight in group["params"]:
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.sub_(rate * (update.view(weight.shape) + WEIGHT_DECAY * weight))


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1, by five Newton-Schulz steps."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def _adam(parameters: list[Tensor], rate: Tensor) -> Optimizer:
    return Adam(parameters, rate, fused=rate.is_cuda or None, capturable=rate.is_cuda)


def _adam_alone(model: nn.Module, rate: Tensor) -> list[Optimizer]:
    return [_adam(list(model.parameters()), rate)]


def _muon_for_filters(model: nn.Module, rate: Tensor) -> list[Optimizer]:
    filters: list[Tensor] = [weight for weight in model.parameters() if weight.ndim == 4]
    return [Muon(filters, rate), _adam([weight for weight in model.parameters() if weight.ndim != 4], rate)]


OPTIMIZERS: dict[str, Callable[[nn.Module, Tensor], list[Optimizer]]] = {
    "muon": _muon_for_filters,
    "adam": _adam_alone,
}
