"""What every benchmark shares: its tables, and its image files."""

import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from metamod_core.data.images.loading import ImageFile
from metamod_core.data.inputs import Source
from metamod_core.encoders import cache


def print_table(title: str, rows: Mapping[str, Mapping[str, str]]) -> None:
    """In Markdown, as the docs have it."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(row.get(column, '') for column in columns)} |", flush=True)


def run_parts(parts: Mapping[str, Callable[[Path], None]]) -> None:
    """Run the parts named on the command line, or all of them. Each gets a scratch folder."""
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    cache.switch_off()  # it would answer in the encoder's place
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def spread(values: Sequence[float], unit: str, digits: int = 0) -> str:
    """The median, with the least and the most."""
    return f"{np.median(values):.{digits}f} {unit} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def with_range(values: np.ndarray | Sequence[float]) -> str:
    """The mean over seeds, with the least and the most."""
    return f"{np.mean(values):.1f}" + (f" ({min(values):.1f}–{max(values):.1f})" if len(values) > 1 else "")


def write_files(images: Sequence[Source], folder: Path) -> list[Path]:
    """Copy encoded images out of their dataset, byte for byte."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, image in enumerate(images):
        assert isinstance(image, ImageFile)
        paths.append(folder / f"{number}{Path(image.name).suffix}")
        paths[-1].write_bytes(image.open().read())
    return paths
