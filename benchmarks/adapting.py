"""A pretrained encoder, frozen and adapted, on unseen classes: `python -m benchmarks.adapting [PART...]`."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.domains import episodes_of, groceries
from benchmarks.report import print_table, run_parts, seconds, with_range
from metamod_core.data.episodes import EpisodeShape, sample_episodes
from metamod_core.data.labelled import Labelled
from metamod_core.data.opening import open_dataset
from metamod_core.methods.method import Method
from metamod_core.methods.recipes import settings_from
from metamod_core.reproducing.intervals import interval
from metamod_core.settings import Settings
from metamod_core.training import devices
from metamod_core.training.evaluation import Accuracy
from metamod_core.training.folds import Comparison, compare_with_frozen, trained_anew
from metamod_core.training.measuring import measure
from metamod_core.training.store import store
from metamod_core.training.validation import calibrated_copy

BACKBONE, EPISODES, SEEDS, SIZES = "dinov2-small", 2000, 3, (224, 140)
METHODS: dict[str, dict[str, Any]] = {
    "Episodic fine-tuning (`protonet`)": {"method": "protonet"},
    "`hvtm`": {"method": "hvtm"},
}
VARIANTS: dict[str, dict[str, Any]] = {  # compared on validation alone
    "`hvtm --strength 0.5`": {"method": "hvtm", "strength": 0.5},
    "`noise`": {"method": "noise"},
}

Scores = list[Accuracy]  # of one model, by shot count


def domains() -> dict[str, tuple[Labelled, Labelled]]:
    """Training and test classes. Where no split is published, it is drawn with seed 0."""

    def divided(whole: Labelled, n_train: int, n_test: int) -> tuple[Labelled, Labelled]:
        classes = np.random.default_rng(0).permutation(whole.classes)
        return whole.only(classes[:n_train]), whole.only(classes[n_train : n_train + n_test])

    isic = open_dataset("isic").parts
    return {
        "ISIC": (isic["train"].sample(100), isic["test"].sample(80)),
        "EuroSAT": divided(open_dataset("eurosat").test_part().sample(60), 5, 5),
        "groceries": divided(groceries(per_file=8), 20, 25),
    }


def accuracy(_: Path) -> None:
    """Always of the adapted encoder: `validation` shows whether the trial runs would have kept it."""
    scores: dict[str, dict[str, list[Scores]]] = defaultdict(dict)
    for domain, (train, test) in domains().items():
        frozen = _untrained(train)
        known, unseen = (store(frozen.encoder, part.sources) for part in (train, test))
        episodes = {shot: _episodes(domain, test, shot) for shot in (1, 5)}
        calibrated = partial(calibrated_copy, stored=known, rows=np.arange(len(known)), labels=train.labels)
        models = {"Frozen": [frozen], "Earlier features and whitening, untrained": [calibrated(frozen)]} | {
            name: [calibrated(_trained(train, known, **given, seed=seed)) for seed in range(SEEDS)]
            for name, given in METHODS.items()
        }
        for name, seeds in models.items():
            scores[name][domain] = [list(map(Accuracy.of, measure(model, unseen, episodes))) for model in seeds]
    _print_scores(scores)


def validation(_: Path) -> None:
    """The trial runs of `metamod train`, on folds of the training classes."""
    scores: dict[str, dict[str, list[Scores]]] = defaultdict(dict)
    for (domain, (train, _test)), (name, given) in product(domains().items(), (METHODS | VARIANTS).items()):
        trials = [_in_trials(train, **given, seed=seed) for seed in range(SEEDS)]
        scores["Frozen"][domain] = [[trials[0].frozen]]
        scores[name][domain] = [[each.adapted] for each in trials]
    _print_scores(scores)


def sizes(_: Path) -> None:
    """Adapted accuracy in short trial runs, on 160 images of each domain, and none that `accuracy` tests on."""
    known = {domain: train for domain, (train, _) in domains().items()}
    known["clothing"] = open_dataset("clothing").test_part()
    known["miniImageNet"] = open_dataset("mini-imagenet").parts["validation"]
    table: dict[str, dict[str, str]] = {f"{size} px": {} for size in SIZES}
    for size, (domain, whole) in product(SIZES, known.items()):
        part = whole.sample(160 // len(whole.classes))
        table[f"{size} px"][domain] = str(_in_trials(part, method="protonet", image_size=size, steps=50).adapted)
    print_table("Size", table)


def duration(scratch: Path) -> None:
    """The whole of the command `metamod train`, with nothing cached but the download."""
    command = [sys.executable, "-m", "metamod_core", "train", "--dataset=eurosat", f"--backbone={BACKBONE}"]
    run = partial(subprocess.run, check=True, env=os.environ | {"METAMOD_CACHE": str(scratch / "cache")})
    times = {
        f"{size} px": f"{seconds(partial(run, [*command, f'--image-size={size}', f'--out={scratch}/{size}'])):.0f} s"
        for size in SIZES
    }
    print_table("Work", {"Adapting to 1,000 images, and exporting": times})


def _seeded_settings(train: Labelled, **given: Any) -> Settings:
    settings = settings_from({"backbone": BACKBONE, **given}, train)
    torch.manual_seed(settings.seed)
    return settings


def _untrained(train: Labelled, **given: Any) -> Method:
    return Method(_seeded_settings(train, **given), len(train.classes)).to(devices.pick_device(None)).eval()


def _trained(train: Labelled, stored: Tensor, **given: Any) -> Method:
    settings = _seeded_settings(train, **given)
    return trained_anew(settings, devices.pick_device(None), stored, list(train.subjects.values()))


def _in_trials(train: Labelled, **given: Any) -> Comparison:
    frozen = _untrained(train, **given)
    return compare_with_frozen(frozen, store(frozen.encoder, train.sources), train, lambda _: None)


def _print_scores(scores: Mapping[str, Mapping[str, list[Scores]]]) -> None:
    """They are by row, domain and seed."""

    def over_seeds(seeds: Sequence[Accuracy]) -> str:
        return str(Accuracy(float(np.mean([each.accuracy for each in seeds])), interval(list(map(asdict, seeds)))))

    def row(by_domain: Mapping[str, list[Scores]]) -> dict[str, str]:
        cells = {domain: " / ".join(map(over_seeds, zip(*seeds, strict=True))) for domain, seeds in by_domain.items()}
        accuracies = [[[each.accuracy for each in seed] for seed in seeds] for seeds in by_domain.values()]
        return cells | {"Mean": with_range(np.mean(accuracies, (0, 2)))}

    print_table("Encoder", {name: row(by_domain) for name, by_domain in scores.items()})


def _episodes(domain: str, test: Labelled, shot: int) -> np.ndarray:
    if domain == "groceries":
        return episodes_of(domain, test, shot, EPISODES)
    return sample_episodes(test, EpisodeShape(2 if domain == "ISIC" else 5, shot), EPISODES, seed=0)


if __name__ == "__main__":
    run_parts({part.__name__: part for part in (accuracy, validation, sizes, duration)})
