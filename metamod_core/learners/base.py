"""The interface of a learner."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from metamod_core.backbones.encoder import Encoder
from metamod_core.tasks.batch import Tasks


@dataclass(frozen=True)
class LearnerOptions:
    n_classes: int  # in the training split
    class_weight: float  # of a loss over all those classes; 0 for none
    take_turns: bool  # whether every image serves as support in turn


class Learner(nn.Module):
    description: ClassVar[str]

    def __init__(self, encoder: Encoder, options: LearnerOptions) -> None:
        super().__init__()
        self.options = options

    def forward(self, tasks: Tasks, encoder: Encoder) -> tuple[Tensor, Tensor]:
        """The loss, and the share of queries answered correctly."""
        raise NotImplementedError
