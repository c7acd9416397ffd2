"""Seeded test episodes, as positions in a set of labelled images."""

from dataclasses import dataclass

import numpy as np

from metamod_core.data.labelled import LabelledImages
from metamod_core.errors import InputError


@dataclass(frozen=True)
class EpisodeShape:
    n_way: int = 5
    n_shot: int = 1
    n_query: int = 15

    def check(self, images: LabelledImages, where: str) -> None:
        """Refuse a set that can't fill this episode. `where` names the set, for the message."""
        if len(images.classes) < self.n_way:
            raise InputError(
                f"A {self.n_way}-way episode needs {self.n_way} classes, but {where} has "
                f"{len(images.classes)}. Use fewer ways, or add classes."
            )
        needed = self.n_shot + self.n_query
        short = [f"'{label}' has {len(rows)}" for label, rows in images.members.items() if len(rows) < needed]
        if short:
            more = f" and {len(short) - 5} more classes fall short" if len(short) > 5 else ""
            raise InputError(
                f"An episode needs {needed} images of a class ({self.n_shot} support + {self.n_query} "
                f"query), but in {where} {', '.join(short[:5])}{more}. "
                "Use fewer shots or queries, or add images."
            )

    def fitted_to(self, images: LabelledImages) -> "EpisodeShape":
        """The nearest shape that a small set can fill, keeping the number of shots."""
        fewest = min(map(len, images.members.values()))
        n_query = max(1, min(self.n_query, fewest - self.n_shot))
        return EpisodeShape(min(self.n_way, len(images.classes)), self.n_shot, n_query)


def sample_episodes(images: LabelledImages, shape: EpisodeShape, count: int, seed: int) -> np.ndarray:
    """Return positions, (count, n_way, n_shot + n_query), with each class's support set first."""
    random = np.random.default_rng(seed)
    members = list(images.members.values())
    return np.array(
        [
            [
                random.choice(members[label], shape.n_shot + shape.n_query, replace=False)
                for label in random.choice(len(members), shape.n_way, replace=False)
            ]
            for _ in range(count)
        ]
    )
