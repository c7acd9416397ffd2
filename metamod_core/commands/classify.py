import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from metamod_core.commands.options import Force, Model, Support, refuse_to_replace
from metamod_core.errors import InputError
from metamod_core.progress import progress_bar

log = logging.getLogger(__name__)


def classify(
    support: Support,
    queries: Annotated[list[Path] | None, typer.Argument(help="Image files, folders or ZIPs.")] = None,
    model: Model = None,
    output_format: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
    save: Annotated[Path | None, typer.Option(help="Save the classifier to this file.")] = None,
    force: Force = False,
) -> None:
    """Classify images from a few examples of each class. Exits with 1 if a query can't be read."""
    from metamod_core.data.folders import find_images
    from metamod_core.inference.reports import WRITERS
    from metamod_core.inference.storage import save_classifier
    from metamod_core.inference.support import open_support

    images = [image for query in queries or [] for image in find_images(query)]
    if not images and (queries or not save):
        raise InputError("No images to classify. After SUPPORT, name image files, or folders that hold some.")
    if save:
        refuse_to_replace(save, force=force)
    classifier = open_support(support, model)
    if save:
        save_classifier(classifier, save)
        log.info("Saved %d classes, with the model %s, to %s.", len(classifier.classes), classifier.encoder.name, save)
    unreadable = 0

    def answers() -> Iterator[Any]:
        nonlocal unreadable
        with progress_bar(shown=not sys.stdout.isatty()) as bar:
            for result in bar.track(classifier.classify(images), len(images), description="Classifying"):
                if isinstance(result, InputError):
                    unreadable += 1
                    log.error("%s", result)
                else:
                    yield result

    if images:
        WRITERS[output_format](answers(), sys.stdout)
    if unreadable:
        raise InputError(f"{unreadable} of {len(images)} queries could not be read.")
