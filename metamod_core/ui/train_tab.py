"""Train: start a run, watch it, stop it."""

import shutil
from pathlib import Path
from typing import Any

import gradio as gr

from metamod_core.data.folders import read_split_folders
from metamod_core.errors import InputError
from metamod_core.ui import limits
from metamod_core.ui.library import Library
from metamod_core.ui.rendering import PRIVATE, render, shows_mistakes, whole
from metamod_core.ui.trainer import Trainer

METHODS = ["hvtm", "vtm", "mtm", "mlti", "protonet"]
TURNED_OFF = (
    "Training is off, because other machines can reach this app. Run the app on your own machine, "
    "or start it with `--allow-training`."
)


def build(library: Library, trainer: Trainer | None, tab: gr.Tab) -> None:
    if trainer is None:
        gr.Markdown(TURNED_OFF)
        return

    def show() -> tuple[str, dict[str, Any], dict[str, Any], gr.Timer]:
        status = trainer.status()
        busy = status is not None and status.state in ("training", "finishing")
        return (
            render("training", status=status),
            gr.update(interactive=not busy),
            gr.update(interactive=busy),
            gr.Timer(active=busy),
        )

    @shows_mistakes
    def start(dataset: str, upload: str | None, method: str, steps: float | None) -> Any:
        source = _kept(Path(upload), trainer.runs) if upload else library.dataset_source(dataset)
        trainer.start(source, method, whole(steps), library.data)
        return show()

    def stop() -> Any:
        trainer.stop()
        return show()

    gr.Markdown(
        "Train a small encoder from scratch on some classes, so that it can tell *other* classes apart from a few "
        "examples. It needs at least 6 classes. The finished model appears in the other tabs."
    )
    with gr.Row():
        with gr.Column(scale=2):
            dataset = gr.Dropdown(library.dataset_choices(), label="Dataset")
            with gr.Row():
                method = gr.Dropdown(METHODS, label="Method")
                steps = gr.Number(0, precision=0, minimum=0, label="Steps (0 = to suit the dataset)")
        upload = gr.File(label="Or a ZIP of class folders", file_types=[".zip"], height=185)
    with gr.Row():
        start_button, stop_button = gr.Button("Start training", variant="primary"), gr.Button("Stop", interactive=False)
    view = gr.HTML(render("training", status=None), apply_default_css=False, elem_id="training")
    timer = gr.Timer(1, active=False)

    outputs = [view, start_button, stop_button, timer]
    quiet: dict[str, Any] = {**PRIVATE, "show_progress": "hidden"}
    start_button.click(start, [dataset, upload, method, steps], outputs, **quiet)
    stop_button.click(stop, None, outputs, **quiet)
    gr.on([timer.tick, tab.select], show, None, outputs, **quiet)


def _kept(upload: Path, runs: Path) -> str:
    """Uploads are swept away, and a run reads its data again at its end and on `--resume`."""
    if not upload.exists():
        raise InputError("That upload has expired. Add the ZIP again.")
    read_split_folders(upload, limits.TRAINING_ZIP)
    folder = runs / "uploads" / upload.parent.name[:12]  # Gradio names the folder after the content
    folder.mkdir(parents=True, exist_ok=True)
    return str(shutil.copy(upload, folder))
