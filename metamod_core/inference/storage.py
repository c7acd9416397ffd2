"""A saved classifier: one safetensors file of embeddings and thumbnails, with JSON metadata. No pickle."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from metamod_core.errors import InputError
from metamod_core.files import replacing
from metamod_core.inference.classifier import Classifier, Example, Label
from metamod_core.inference.loading import load_encoder
from metamod_core.inference.pictures import Picture
from metamod_core.models.encoder import OnnxEncoder

FORMAT_VERSION = 1


def is_saved_classifier(path: Path) -> bool:
    """By elimination: examples come as a folder or a ZIP, and a model as a folder or a name."""
    return path.is_file() and path.suffix.lower() != ".zip"


def save_classifier(classifier: Classifier, path: Path) -> None:
    examples = classifier.examples
    manifest = {
        "format_version": FORMAT_VERSION,
        "model": classifier.encoder.source,
        "fingerprint": classifier.encoder.fingerprint,
        "examples": [{"label": e.label, "name": e.name, "digest": e.picture.digest} for e in examples],
    }
    tensors = {f"thumbnail.{row}": np.frombuffer(e.picture.thumbnail, np.uint8) for row, e in enumerate(examples)}
    content = safetensors.numpy.save({"embeddings": classifier.support, **tensors}, {"metamod": json.dumps(manifest)})
    with replacing(path) as draft:
        draft.write_bytes(content)


def load_classifier(path: Path, find_encoder: Callable[[str], OnnxEncoder] = load_encoder) -> Classifier:
    """`find_encoder` is given the model that the file names."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    damaged = InputError(
        f"{path.name} is not a saved MetaMod classifier, or it is damaged. Examples come as a folder or a ZIP."
    )
    try:
        with safe_open(path, "numpy") as file:
            manifest = json.loads(file.metadata()["metamod"])
            is_newer = manifest["format_version"] > FORMAT_VERSION
            if not is_newer:
                model, fingerprint = str(manifest["model"]), manifest["fingerprint"]
                embeddings = file.get_tensor("embeddings").astype(np.float32)
                thumbnails = [file.get_tensor(f"thumbnail.{row}").tobytes() for row in range(len(embeddings))]
                examples = [
                    Example(entry["label"], Picture(str(entry["name"]), str(entry["digest"]), embedding, thumbnail))
                    for entry, embedding, thumbnail in zip(manifest["examples"], embeddings, thumbnails, strict=True)
                ]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    if is_newer:
        raise InputError(f"{path.name} was saved by a newer release of MetaMod. Upgrade to open it.")
    encoder = find_encoder(model)
    if encoder.fingerprint != fingerprint:
        raise InputError(
            f"{path.name} was made with {model}, and {encoder.name} as it is here is another encoder. "
            "Use the model that it was made with, or fit it again from the images."
        )
    has_labels = all(isinstance(example.label, Label) for example in examples)
    if not (has_labels and embeddings.shape[1:] == (encoder.embedding_size,) and np.isfinite(embeddings).all()):
        raise damaged
    return Classifier(encoder, examples)
