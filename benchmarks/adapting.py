"""A pretrained encoder, frozen and adapted, on unseen classes: `python -m benchmarks.adapting [PART...]`."""

import os
import subprocess
import sys
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path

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
from metamod_core.training import devices
from metamod_core.training.evaluation import Accuracy
from metamod_core.training.folds import compare_with_frozen, trained_anew
from metamod_core.training.measuring import measure
from metamod_core.training.store import store
from metamod_core.training.validation import calibrated_copy

BACKBONE, EPISODES, SEEDS, SIZES = "dinov2-small", 2000, 3, (224, 140)
METHODS = {"Episodic fine-tuning (`protonet`)": "protonet", "`hvtm`": "hvtm"}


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
    table: dict[str, dict[str, str]] = {name: {} for name in ("Frozen", *METHODS)}
    means: dict[str, list[list[float]]] = {name: [] for name in table}  # by domain and shot count, each seed's
    for domain, (train, test) in domains().items():
        frozen = _untrained(train, "protonet")
        known, unseen = (store(frozen.encoder, part.sources) for part in (train, test))
        episodes = {shot: _episodes(domain, test, shot) for shot in (1, 5)}
        for name in table:
            method = METHODS.get(name)
            models = [_adapted(train, known, method, seed) for seed in range(SEEDS)] if method else [frozen]
            scores = [[asdict(Accuracy.of(each)) for each in measure(model, unseen, episodes)] for model in models]
            by_shot = list(zip(*scores, strict=True))
            means[name] += [[score["accuracy"] for score in shot] for shot in by_shot]
            figures = [
                Accuracy(np.mean(own), interval(shot)) for own, shot in zip(means[name][-2:], by_shot, strict=True)
            ]
            table[name][domain] = " / ".join(map(str, figures))
            print(domain, name, table[name][domain], flush=True)
    print_table("Encoder", {name: row | {"Mean": with_range(np.mean(means[name], 0))} for name, row in table.items()})


def validation(_: Path) -> None:
    """The trial runs of `metamod train`, on folds of the training classes."""
    table: dict[str, dict[str, str]] = {name: {} for name in METHODS}
    for (domain, (train, _test)), (name, method) in product(domains().items(), METHODS.items()):
        table[name][domain] = str(_in_trials(_untrained(train, method), train))
    print_table("Encoder", table)


def sizes(_: Path) -> None:
    """Adapted accuracy in short trial runs, on 160 images of each domain, and none that `accuracy` tests on."""
    known = {domain: train for domain, (train, _) in domains().items()}
    known["clothing"] = open_dataset("clothing").test_part()
    known["miniImageNet"] = open_dataset("mini-imagenet").parts["validation"]
    table: dict[str, dict[str, str]] = {f"{size} px": {} for size in SIZES}
    for size, (domain, whole) in product(SIZES, known.items()):
        part = whole.sample(160 // len(whole.classes))
        table[f"{size} px"][domain] = str(_in_trials(_untrained(part, "protonet", image_size=size, steps=50), part))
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


def _untrained(train: Labelled, method: str, **given: int) -> Method:
    torch.manual_seed(given.get("seed", 0))
    settings = settings_from({"backbone": BACKBONE, "method": method, **given}, train)
    return Method(settings, len(train.classes)).to(devices.pick_device(None)).eval()


def _adapted(train: Labelled, stored: Tensor, method: str, seed: int) -> Method:
    trained = trained_anew(_untrained(train, method, seed=seed), stored, list(train.subjects.values()))
    return calibrated_copy(trained, stored, np.arange(len(stored)), train.labels)


def _in_trials(frozen: Method, train: Labelled) -> Accuracy:
    return compare_with_frozen(frozen, store(frozen.encoder, train.sources), train, lambda _: None).adapted


def _episodes(domain: str, test: Labelled, shot: int) -> np.ndarray:
    if domain == "groceries":
        return episodes_of(domain, test, shot, EPISODES)
    return sample_episodes(test, EpisodeShape(2 if domain == "ISIC" else 5, shot), EPISODES, seed=0)


if __name__ == "__main__":
    run_parts({part.__name__: part for part in (accuracy, validation, sizes, duration)})
