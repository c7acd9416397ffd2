"""Modulation in other domains, and its use of the condition: `python -m benchmarks.modulation [OUT]`.

It reads the runs that `metamod reproduce default` and `metamod reproduce formulations` left in OUT. Each is measured
once, into a file in OUT/modulation. The files behind docs/results.md are in benchmarks/results/modulation.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.domains import clothing, episodes_of, groceries
from benchmarks.report import print_table, with_range
from metamod_core.data.catalog.builtin import textures
from metamod_core.data.episodes import EpisodeShape, sample_episodes
from metamod_core.data.labelled import Labelled
from metamod_core.data.opening import open_dataset
from metamod_core.encoders.folder import ModelConfig
from metamod_core.files import write_text
from metamod_core.methods.method import Method
from metamod_core.reproducing.results import run_name
from metamod_core.reproducing.specs import all_specs
from metamod_core.training import devices
from metamod_core.training.dependence import dependence
from metamod_core.training.measuring import Episodes, measure
from metamod_core.training.store import store

EPISODES, SHOTS, MOST_SEEDS = 2000, (1, 5), 10

Measured = dict[str, Any]  # accuracies by split, domain and shot count; and the modulator's `Dependence`


@cache
def domains() -> dict[str, dict[str, tuple[Labelled, Episodes]]]:
    """Validation shares no class with test. Test episodes are those of `metamod reproduce`, where it has the set."""

    def drawn(part: Labelled, way: int = 5) -> tuple[Labelled, Episodes]:
        shapes = [EpisodeShape(way, shot).fitted_to(part) for shot in SHOTS]
        return part, {shape.n_shot: sample_episodes(part, shape, EPISODES, seed=0) for shape in shapes}

    def photos(name: str, part: Labelled) -> tuple[Labelled, Episodes]:
        return part, {shot: episodes_of(name, part, shot, EPISODES) for shot in SHOTS}

    mini, isic = (open_dataset(name).parts for name in ("mini-imagenet-s", "isic"))
    return {
        "validation": {
            "miniImageNet": drawn(mini["validation"].sample(100)),
            "ISIC": drawn(isic["train"].sample(80), way=4),
            "groceries": photos("groceries", groceries(per_file=10, validation=True)),
            "textures": drawn(textures()),
        },
        "test": {
            "miniImageNet": drawn(mini["test"]),
            "ISIC": drawn(isic["test"], way=2),
            "EuroSAT": drawn(open_dataset("eurosat").test_part()),
            "clothing": photos("clothing", clothing()),
            "groceries": photos("groceries", groceries(per_file=10, validation=False)),
        },
    }


def measured(folder: Path, splits: Sequence[str]) -> Measured:
    method = Method.load(folder).to(devices.pick_device(None))

    def accuracies(part: Labelled, episodes: Episodes) -> list[float]:
        each_shot = measure(method, store(method.encoder, part.sources), episodes)
        return [round(100 * float(each.mean()), 2) for each in each_shot]

    found: Measured = {"trained with": ModelConfig.read(folder).versions}
    for split in splits:
        found[split] = {name: accuracies(*domain) for name, domain in domains()[split].items()}
    for modulator in method.modulators:
        torch.manual_seed(0)
        train = open_dataset(method.settings.dataset).parts["train"].sample(100)
        sampler = method.sampler(store(method.encoder, train.sources), train.subjects.values())
        found["dependence"] = asdict(dependence(method, modulator, sampler))
    return found


def runs_by_row(table: str, out: Path, splits: Sequence[str]) -> Iterator[tuple[str, list[Measured]]]:
    spec = all_specs()[table]
    for cell in (cell for cell in spec.cells if cell.column == spec.columns[0].name):
        runs = []
        for name in (run_name(cell, cell.given["steps"], seed) for seed in range(MOST_SEEDS)):
            file, is_finished = out / "modulation" / f"{name}.json", any((out / "results").glob(f"{name}-on-*"))
            if not file.exists() and is_finished and (out / "runs" / name).exists():
                write_text(file, json.dumps(measured(out / "runs" / name, splits)) + "\n")
            runs += [json.loads(file.read_bytes())] if file.exists() else []
        if runs:
            yield cell.row, runs


def accuracy_row(runs: list[Measured], split: str) -> dict[str, str]:
    accuracies = np.array([list(run[split].values()) for run in runs])  # seeds, domains, shots
    pairs = ["{:.1f} / {:.1f}".format(*domain) for domain in accuracies.mean(0)]
    by_domain = dict(zip(runs[0][split], pairs, strict=True))
    return {"Seeds": str(len(runs)), **by_domain, "Mean": with_range(accuracies.mean((1, 2)))}


def condition_row(runs: list[Measured]) -> dict[str, str]:
    uses = [run["dependence"] for run in runs]
    ranks = {layer: [use["ranks"][layer] for use in uses] for layer in uses[0]["ranks"]}
    return {
        **{f"Rank, layer {int(layer) + 1}": with_range(each) for layer, each in ranks.items()},
        "Another condition": with_range([100 * use["by_condition"] for use in uses]),
        "A fresh draw": with_range([100 * use["by_draw"] for use in uses]),
    }


def compare(out: Path) -> None:
    default = dict(runs_by_row("default", out, ["validation", "test"]))
    formulations = dict(runs_by_row("formulations", out, ["validation"]))
    print_table("Test", {row: accuracy_row(runs, "test") for row, runs in default.items()})
    print_table("Validation", {row: accuracy_row(runs, "validation") for row, runs in default.items()})
    print_table("Formulation", {row: accuracy_row(runs, "validation") for row, runs in formulations.items()})
    print_table("Modulator", {row: condition_row(runs) for row, runs in default.items() if "dependence" in runs[0]})


if __name__ == "__main__":
    compare(Path(sys.argv[1] if len(sys.argv) > 1 else "reproduction"))
