"""Images with their class names."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metamod_core.data.images import ImageSource


@dataclass(frozen=True, eq=False)
class LabelledImages:
    images: list[ImageSource]
    labels: list[str]

    @classmethod
    def of(cls, pairs: Iterable[tuple[ImageSource, str]]) -> "LabelledImages":
        listed = list(pairs)
        return cls([image for image, _ in listed], [label for _, label in listed])

    @classmethod
    def joined(cls, parts: Iterable["LabelledImages"]) -> "LabelledImages":
        return cls.of(pair for part in parts for pair in zip(part.images, part.labels, strict=True))

    @cached_property
    def members(self) -> dict[str, np.ndarray]:
        """The positions of each class's images, by class name in sorted order."""
        positions: dict[str, list[int]] = {}
        for position, label in enumerate(self.labels):
            positions.setdefault(label, []).append(position)
        return {label: np.array(positions[label]) for label in sorted(positions)}

    @property
    def classes(self) -> list[str]:
        return list(self.members)

    def only(self, classes: Collection[str]) -> "LabelledImages":
        wanted = set(classes)
        return self.of(pair for pair in zip(self.images, self.labels, strict=True) if pair[1] in wanted)

    def sample(self, per_class: int) -> "LabelledImages":
        """At most this many images of each class; always the same ones."""
        random = np.random.default_rng(0)
        chosen = (row for rows in self.members.values() for row in random.permutation(rows)[:per_class])
        return self.of((self.images[row], self.labels[row]) for row in chosen)
