"""Whether adapting a pretrained encoder helps on classes that it has not seen.

A user's few classes are all needed for training. So some are held out in turn from trial runs, and each trial is
compared with the frozen encoder on the same episodes.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from metamod_core.data.episodes import sample_episodes
from metamod_core.data.labelled import Labelled
from metamod_core.methods.method import Method
from metamod_core.settings import Settings
from metamod_core.training.evaluation import Accuracy, usual_shapes
from metamod_core.training.measuring import measure
from metamod_core.training.metrics import Trial
from metamod_core.training.probing import working_tunings
from metamod_core.training.step import TrainingStep
from metamod_core.training.validation import calibrated_copy

log = logging.getLogger(__name__)

FEWEST_CLASSES, MOST_HELD_OUT, MOST_FOLDS = 4, 5, 4
EPISODES = 300  # per fold and shot count


@dataclass(frozen=True)
class Comparison:
    """Means over 1 and 5 shots. `gain` is paired by episode."""

    frozen: Accuracy
    adapted: Accuracy
    gain: Accuracy
    way: int
    folds: int

    @property
    def keeps_adapted(self) -> bool:
        return self.gain.accuracy > self.gain.ci95

    def __str__(self) -> str:
        return (
            f"On held-out classes ({self.way}-way, 1 and 5 shots, {self.folds} folds): frozen {self.frozen}%, adapted "
            f"{self.adapted}%, a gain of {self.gain}. Kept the {'adapted' if self.keeps_adapted else 'frozen'} encoder."
        )


def held_out_classes(classes: list[str], seed: int) -> list[list[str]]:
    """By fold. Each leaves at least half of the classes to train on."""
    size = min(MOST_HELD_OUT, max(2, len(classes) // 3))
    shuffled = np.random.default_rng(seed).permutation(classes)
    n_folds = min(MOST_FOLDS, math.ceil(len(classes) / size))
    return np.resize(shuffled, (n_folds, size)).tolist()


def compare_with_frozen(frozen: Method, stored: Tensor, part: Labelled, report: Callable[[Trial], None]) -> Comparison:
    """`frozen` is an untrained method, and `stored` holds `part`. `report` hears of each trial as it ends."""
    folds, before, after = held_out_classes(part.classes, frozen.settings.split_seed), [], []
    for number, held_out in enumerate(folds, start=1):
        log.info("Trial %d of %d, without %s.", number, len(folds), ", ".join(held_out))
        is_held_out, unseen = np.isin(part.labels, held_out), part.only(held_out)
        rows = np.flatnonzero(is_held_out)
        episodes = {s.n_shot: rows[sample_episodes(unseen, s, EPISODES, seed=0)] for s in usual_shapes(unseen)}
        known = [each for label, each in part.subjects.items() if label not in held_out]
        with torch.random.fork_rng([frozen.encoder.device] if stored.is_cuda else []):
            trial = trained_anew(frozen.settings, frozen.encoder.device, stored, known)
        adapted = calibrated_copy(trial, stored, np.flatnonzero(~is_held_out), part.labels)
        before.append(np.concatenate(measure(frozen, stored, episodes)))
        after.append(np.concatenate(measure(adapted, stored, episodes)))
        report(Trial(100 * float(before[-1].mean()), 100 * float(after[-1].mean())))
    old, new = np.concatenate(before), np.concatenate(after)
    return Comparison(Accuracy.of(old), Accuracy.of(new), Accuracy.of(new - old), len(folds[0]), len(folds))


def trained_anew(settings: Settings, device: torch.device, stored: Tensor, classes: list[list[list[int]]]) -> Method:
    method = Method(replace(settings, way=min(settings.way, len(classes))), len(classes)).to(device)
    sampler = method.sampler(stored, classes)
    step = TrainingStep(method, sampler, working_tunings(method, sampler, announce=False))
    for number in range(settings.steps):
        step(number)
    return method
