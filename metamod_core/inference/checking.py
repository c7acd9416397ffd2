"""A leave-one-out check of a classifier's own examples."""

from dataclasses import dataclass

import numpy as np

from metamod_core.inference.classifier import Classifier, Label
from metamod_core.models.scoring import softmax

EXACT_UP_TO, FOLDS = 100, 10
DUPLICATE_SIMILARITY = 0.98
SUSPICIOUS_CONFIDENCE = 0.6
ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Suspect:
    index: int
    name: str
    label: Label
    looks_like: Label
    confidence: float


@dataclass(frozen=True)
class Duplicate:
    index: int
    name: str
    original_index: int
    original_name: str


@dataclass(frozen=True)
class Check:
    """`accuracy` is in percent, and None if no class has two different examples."""

    accuracy: float | None
    tested: int
    mislabelled: list[Suspect]
    duplicates: list[Duplicate]

    def summary(self) -> str:
        if self.accuracy is None:
            return "Add a second example to a class to get an estimate of accuracy."
        right = round(self.accuracy * self.tested / 100)
        return f"Estimated accuracy: {self.accuracy:.0f}% ({right} of {self.tested} examples right when left out)."


def check_examples(classifier: Classifier) -> Check:
    """Duplicates are left out together, or each would vouch for the other. Large sets go in ten folds."""
    examples, targets, scoring = classifier.examples, classifier.targets, classifier.encoder.scoring
    originals = _originals(classifier.directions)
    groups = np.unique(originals, return_inverse=True)[1]
    folds = groups if groups.max() < EXACT_UP_TO else groups % FOLDS
    support = classifier.support
    if len(support) < support.shape[1]:  # the same distances in fewer dimensions
        support = np.transpose(np.linalg.qr(support.T, mode="r"))
    members = np.eye(len(classifier.classes), dtype=np.float32)[targets]

    right, suspects = [], []
    for fold in np.unique(folds):
        kept = folds != fold
        present = np.flatnonzero(members[kept].any(0))
        rows = np.flatnonzero(~kept & np.isin(targets, present))
        if len(rows) == 0 or len(present) < 2:
            continue
        weights, bias = scoring.fit(support[kept], members[kept][:, present])
        for row, probabilities in zip(
            rows, softmax(classifier.sharpness * (support[rows] @ weights + bias)), strict=True
        ):
            guess, confidence = present[probabilities.argmax()], float(probabilities.max())
            right.append(guess == targets[row])
            if not right[-1] and confidence >= SUSPICIOUS_CONFIDENCE:
                example = examples[row]
                suspects.append(Suspect(int(row), example.name, example.label, classifier.classes[guess], confidence))
    return Check(
        accuracy=100 * float(np.mean(right)) if right else None,
        tested=len(right),
        mislabelled=sorted(suspects, key=lambda suspect: -suspect.confidence),
        duplicates=[
            Duplicate(row, examples[row].name, int(original), examples[original].name)
            for row, original in enumerate(originals)
            if original != row
        ],
    )


def _originals(directions: np.ndarray) -> np.ndarray:
    """For each example, the first one that is all but the same; mostly itself."""
    blocks = np.split(directions, range(ROWS_AT_ONCE, len(directions), ROWS_AT_ONCE))
    originals = np.concatenate([(block @ directions.T >= DUPLICATE_SIMILARITY).argmax(1) for block in blocks])
    for row, original in enumerate(originals):
        originals[row] = originals[original]
    return originals
