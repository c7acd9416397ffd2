"""A fitted classifier: an encoder, some examples, and the head that follows from them. It never changes."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metamod_core.data.images import ImageSource, UnreadableImageError, name_of, or_raise
from metamod_core.errors import InputError
from metamod_core.inference.answers import Answer, build_answer
from metamod_core.inference.pictures import Picture, embed_pictures
from metamod_core.models.encoder import OnnxEncoder
from metamod_core.models.scoring import softmax, task_traits, unit
from metamod_core.progress import progress_bar

Label = str | int | float | bool


@dataclass(frozen=True)
class Example:
    label: Label
    picture: Picture

    @property
    def name(self) -> str:
        """The file and its folder alone, so that a shared classifier tells nothing of its owner's disk."""
        return "/".join(re.split(r"[\\/]", self.picture.name)[-2:])


def embed_examples(
    encoder: OnnxEncoder, images: Sequence[ImageSource], labels: Sequence[Label], known: Iterable[Example] = ()
) -> list[Example]:
    """The first unreadable image raises."""
    pictures = embed_pictures(encoder, images, (example.picture for example in known))
    examples: list[Example] = []
    with progress_bar(shown=len(images) > 20) as bar:
        for result, label in zip(bar.track(pictures, len(images), description="Embedding"), labels, strict=True):
            picture = or_raise(result)
            examples.append(Example(label, picture if picture.name else replace(picture, name=f"#{len(examples)}")))
    return examples


class Classifier:
    def __init__(self, encoder: OnnxEncoder, examples: Iterable[Example]) -> None:
        self.encoder, self.examples = encoder, tuple(examples)
        labels = {example.label for example in self.examples}
        self.classes = sorted(labels, key=lambda label: (isinstance(label, str), label))
        if len(labels) < 2:
            raise InputError(f"A classifier needs examples of at least 2 classes, and has {self.classes}.")
        if len(set(map(str, labels))) < len(labels):
            raise InputError("Two classes have the same name, one as a number and one as text. Use one type.")
        place = {label: index for index, label in enumerate(self.classes)}
        self.targets = np.array([place[example.label] for example in self.examples])
        self.support = np.stack([example.picture.embedding for example in self.examples])
        self.directions = unit(self.support)

        scoring, members = encoder.scoring, np.eye(len(labels), dtype=np.float32)[self.targets]
        sharpness_traits, similarity_traits = task_traits(self.support, members)
        self.sharpness = np.float32(np.exp(sharpness_traits @ np.array(scoring.log_sharpness)))
        self.weights, self.bias = (self.sharpness * part for part in scoring.fit(self.support, members))
        self.least_similarity = np.float32(similarity_traits @ np.array(scoring.least_similarity))
        self.description = {
            "model": encoder.name,
            "classes": self.classes,
            "examples": [[example.name, example.label] for example in self.examples],
        }

    def probabilities(self, embedding: np.ndarray) -> np.ndarray:
        return softmax(embedding @ self.weights + self.bias[0])

    def similarities(self, embedding: np.ndarray) -> np.ndarray:
        """The cosine to each example."""
        return self.directions @ unit(embedding)

    def answer(self, path: str, embedding: np.ndarray) -> Answer:
        similarities = self.similarities(embedding)
        known = similarities.max() >= self.least_similarity
        return build_answer(path, self.probabilities(embedding), known, similarities, self.description)

    def classify(self, images: Iterable[ImageSource]) -> Iterator[Answer | UnreadableImageError]:
        """Answers in order, as they come, in flat memory."""
        to_embed, to_name = itertools.tee(images)
        for result, image in zip(self.encoder.stream(to_embed), to_name, strict=True):
            yield result if isinstance(result, UnreadableImageError) else self.answer(name_of(image), result)
