import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from metamod_core.commands.options import Data, TableOrJson


def list_things(
    kind: Annotated[Literal["methods", "backbones", "datasets", "models"] | None, typer.Argument()] = None,
    data: Data = None,
    output_format: TableOrJson = "table",
) -> None:
    """Show what exists: methods, backbones, datasets or models; all four if none is named."""
    listers = {
        "methods": _methods,
        "backbones": _backbones,
        "datasets": lambda: _datasets(data),
        "models": _models,
    }
    found = {name: lister() for name, lister in listers.items() if kind in (name, None)}
    if output_format == "json":
        rows = [
            {"name": name, "kind": heading, "description": description}
            for heading, things in found.items()
            for name, description in things.items()
        ]
        print(json.dumps(rows, indent=2))
        return
    for heading, things in found.items():
        print(heading.capitalize(), *(f"  {name:<18}{text}" for name, text in things.items()), sep="\n")


def _methods() -> dict[str, str]:
    from metamod_core.training.method import METHODS

    return METHODS


def _backbones() -> dict[str, str]:
    from metamod_core.backbones import BACKBONES

    built = {name: build() for name, build in BACKBONES.items()}
    return {
        name: f"{sum(weight.numel() for weight in backbone.parameters()):,} weights, {backbone.image_size} px"
        for name, backbone in built.items()
    }


def _datasets(data: Path | None) -> dict[str, str]:
    from metamod_core.data.catalog import DATASETS
    from metamod_core.data.datasets import is_at_hand

    return {
        name: named.description + ("" if is_at_hand(name, data) else " (not in the data folder)")
        for name, named in DATASETS.items()
    }


def _models() -> dict[str, str]:
    from metamod_core.models.folder import ModelConfig, shipped_models
    from metamod_core.models.pretrained import PRETRAINED

    configs = {name: ModelConfig.read(folder) for name, folder in shipped_models().items()}
    return {name: pretrained.description for name, pretrained in PRETRAINED.items()} | {
        name: f"{config.backbone}, {config.training['method']} on {config.training['dataset']}; shipped"
        for name, config in configs.items()
    }
