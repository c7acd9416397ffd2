"""How embeddings become class scores. Every head is linear, so it exports as one matrix product."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scoring:
    head: str = "prototype"

    def fit(self, support: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and bias, from support (..., examples, features) and one-hot `members` (examples, classes)."""
        prototypes = support.mT @ (members / members.sum(0))
        return 2 * prototypes, -np.square(prototypes).sum(-2, keepdims=True)
