"""What a training run can be told. Each field is also an option of `metamod train` and a key of its TOML files."""

import math
import tomllib
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metamod_core.errors import InputError

SMALLEST_IMAGE, LARGEST_IMAGE = 16, 1024
AT_LEAST_ONE = ("tasks", "samples", "validations", "noise_draws")


def _in_panel(panel: str) -> Any:
    """Makes fields that `--help` shows under that heading. `also` is a second name for the option."""
    return lambda default, text, also=None: field(
        default=default, metadata={"panel": panel, "help": text, "also": also}
    )


_run, _tasks, _modulation, _learning, _inner = map(_in_panel, ["Run", "Tasks", "Modulation", "Learning", "Inner loop"])


@dataclass(frozen=True)
class Settings:
    """The defaults are the default recipe's, before a method or a backbone changes some: see methods/recipes.py.

    A run that was saved before a field existed is read with its default, so that must be the earlier behaviour.
    """

    dataset: str = _run("textures", "A name or a path. Default: the built-in textures.")
    label: str | None = _run(None, "A table's column of classes. Default: one named label or class.")
    id: str | None = _run(None, "A table's column of rows' names, which is no measurement.")
    columns: str | None = _run(None, "A table's columns to learn from, as in 'mass,bill_*'. Default: all that suit.")
    ignore: str | None = _run(None, "A table's columns to leave out.")
    zip_encoding: str | None = _run(None, "Of the names in a ZIP that does not state it, such as gbk or cp932.")
    method: str = _run("hvtm", "From `metamod list methods`, joined with +. Default: hvtm.")
    backbone: str = _run("conv4-32", "From `metamod list backbones`. Default: conv4-32; wide-mlp for tables.")
    image_size: int = _run(0, "In px, for a pretrained backbone or your own. Default: to suit the backbone.")
    recipe: str = _run("default", "default or paper; it sets every option that you don't.")
    seed: int = _run(0, "Draws the initial weights and the training tasks.")
    split_seed: int = _run(0, "Draws the class split of a set that has none.")
    way: int = _tasks(0, "Classes in a task. Default: to suit the dataset.")
    shot: int = _tasks(0, "Support examples per class. Default: to suit the dataset.")
    query: int = _tasks(0, "Queries per class. Default: to suit the dataset.")
    tasks: int = _tasks(2, "Tasks in a step.")
    steps: int = _run(0, "Default: 100 passes over the training examples.")
    formulation: str = _modulation("same-classes", "What modulated classes are: new-classes or same-classes.")
    layers: str | None = _modulation(None, "all, inner, random, or blocks such as 2 or 1,3; 0 is the pixels.")
    strength: float = _modulation(0.15, "The RMS of (Δγ, Δβ).")
    original_weight: float = _modulation(0.0, "λ, the weight of the original tasks' loss.", "--lambda")
    kl_weight: float = _modulation(0.01, "β, the weight of the KL term.", "--beta")
    samples: int = _modulation(1, "Monte Carlo samples of each generated task.")
    optimizer: str = _learning("muon", "muon, adam or sgd.")
    learning_rate: float = _learning(0.01, "At its peak.")
    decay: bool = _learning(True, "Lower the rate to 0 in a straight line.")
    augment: bool = _tasks(True, "Crops, flips, brightness and contrast.")
    class_weight: float = _learning(1.0, "The weight of a loss over all training classes.")
    take_turns: bool = _learning(True, "Every example serves as support in turn.")
    readout: str = _learning("moments", "moments, pooled, whitened, wide, taps or flat.")
    validations: int = _run(10, "How many times to validate and save. Default: 10.")
    tuned: bool = _run(True, "Use bfloat16, compiling and graph replay where they work.")
    drop_every: int = _learning(0, "Divide the rate by 10 after every so many steps.")
    inner_steps: int = _inner(0, "Gradient steps on a support set.")
    inner_rate: float = _inner(0.0, "α, their size.")
    first_order: bool = _inner(False, "Treat the inner gradients as constants.")
    learned_head: bool = _inner(False, "Learn the head's initial weights; else they are 0.")
    transductive: bool = _inner(False, "Normalise queries by their own statistics.")
    invertible: bool = _inner(False, "MetaNCoV's ablation: an invertible flow.")
    gate_offset: float = _inner(0.0, "Meta-Dropout's: the larger it is, the weaker the noise.")
    noise_draws: int = _inner(8, "Meta-Dropout's, for each inner step at test time.")
    head_curvature: bool = _inner(True, "Meta-Curvature's: precondition the head's steps too.")

    def __post_init__(self) -> None:
        for name, kind in typing.get_type_hints(Settings).items():
            value = getattr(self, name)
            if not isinstance(value, int | float if kind is float else kind):
                expected = {int: "a whole number", float: "a number", bool: "true or false"}.get(kind, "text")
                raise InputError(f"The setting {name} must be {expected}, not {value!r}.")
            lowest = 1 if name in AT_LEAST_ONE else 2 if name == "way" and value else 0
            if name == "image_size" and value and not SMALLEST_IMAGE <= value <= LARGEST_IMAGE:
                raise InputError(
                    f"The setting image_size must be from {SMALLEST_IMAGE} to {LARGEST_IMAGE}, not {value}."
                )
            if kind in (int, float) and not lowest <= value < math.inf:
                raise InputError(f"The setting {name} must be at least {lowest}, not {value}.")


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path} as TOML in UTF-8: {error}") from error
    return {name.replace("-", "_"): value for name, value in given.items()}
