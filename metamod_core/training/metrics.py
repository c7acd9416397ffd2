"""A run's metrics, as CSV and as curves. No torch."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from metamod_core.files import replacing

METRICS, CURVES = "metrics.csv", "curves.png"


class Metrics(NamedTuple):
    step: int
    seconds: float
    loss: float
    train_accuracy: float
    validation_accuracy: float


def write_metrics(folder: Path, history: Sequence[Metrics]) -> None:
    with replacing(folder / METRICS) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        rows = [[round(value, 4) for value in row] for row in history]
        csv.writer(file, lineterminator="\n").writerows([Metrics._fields, *rows])
    with replacing(folder / CURVES) as draft:
        _curves(history).savefig(draft, dpi=110)


def _curves(history: Sequence[Metrics]) -> Figure:
    steps, _, losses, train, validation = zip(*history, strict=True)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(steps, losses, marker=".")
    left.set(title="Training loss", xlabel="Step")
    right.plot(steps, train, marker=".", label="Training tasks")
    right.plot(steps, validation, marker=".", label="Validation classes")
    best = max(history, key=lambda row: row.validation_accuracy)
    right.plot(best.step, best.validation_accuracy, "k*", markersize=11, label="Kept")
    right.set(title="Accuracy (%)", xlabel="Step")
    right.legend(frameon=False)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure
