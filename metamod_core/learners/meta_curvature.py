"""Meta-Curvature (Park and Oliva, NeurIPS 2019): MAML with a learned, factorised preconditioner.

A gradient is viewed as outputs × inputs × kernel, and each axis is multiplied by its own matrix. A vector gets a
factor per entry. All start as the identity; what is stored is the difference from it.
"""

import torch
from torch import Tensor

from metamod_core.backbones.encoder import Encoder
from metamod_core.learners.base import LearnerOptions
from metamod_core.learners.maml import Maml, defaults_with
from metamod_core.learners.per_weight import PerWeight
from metamod_core.learners.task_network import HEAD, Weights

LONGEST_AXIS = 1024  # past it, as for a wide table's columns, a matrix would cost far more than the network


class MetaCurvature(Maml):
    description = "MAML with a learned preconditioner (Park and Oliva 2019)"
    # A matrix for the head's steps can overfit to a few training classes.
    defaults = defaults_with({"head_curvature": False})

    def __init__(self, encoder: Encoder, options: LearnerOptions) -> None:
        super().__init__(encoder, options)
        self.curved = {name: shape for name, shape in self.shapes.items() if options.head_curvature or name not in HEAD}
        factors = {}
        for name, shape in self.curved.items():
            for axis, size in enumerate(_three_axes(torch.empty(shape, device="meta")).shape):
                is_matrix = len(shape) > 1 and size > 1 and (size <= LONGEST_AXIS or name in HEAD)
                factors[f"{name}.{axis}"] = torch.zeros((size, size) if is_matrix else size)
        self.factors = PerWeight(factors)

    def matrices(self) -> list[Tensor]:
        return [factor for factor in self.factors.parameters() if factor.ndim == 2]

    def update(self, latent: Weights, gradients: Weights) -> Weights:
        return super().update(
            latent, gradients | {name: self.transformed(name, gradients[name]) for name in self.curved}
        )

    def transformed(self, name: str, gradient: Tensor) -> Tensor:
        product = _three_axes(gradient)
        for axis in range(product.ndim):
            factor, rows = self.factors[f"{name}.{axis}"], product.movedim(axis, -1)
            product = (rows + (rows @ factor.T if factor.ndim == 2 else rows * factor)).movedim(-1, axis)
        return product.reshape(gradient.shape)


def _three_axes(weight: Tensor) -> Tensor:
    return weight.flatten(2) if weight.ndim > 2 else weight
