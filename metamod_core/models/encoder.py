"""An encoder in ONNX Runtime. It holds no task state, so any number of users can share one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path

import numpy as np

from metamod_core.data.images import ImageSource, UnreadableImageError, in_threads, load_image, or_raise
from metamod_core.models.runtime import CUDA, open_session, takes_one_image
from metamod_core.models.scoring import Scoring
from metamod_core.progress import progress_bar

INPUT, OUTPUT = "pixels", "embedding"
GPU_BATCH_SIZE = 32


@dataclass(eq=False)
class OnnxEncoder:
    name: str
    file: Path
    scoring: Scoring
    fingerprint: str = ""  # changes whenever the embeddings would
    source: str = ""  # what `load_encoder` finds it by again
    seen_classes: Sequence[str] = ()  # in training or validation

    def __post_init__(self) -> None:
        self._session = open_session(self.file)
        if takes_one_image(self._session) and CUDA in self._session.get_providers():
            self._session = open_session(self.file, allow_cuda=False)  # CUDA has no kernels for dynamic int8
        self.image_size: int = self._session.get_inputs()[0].shape[1]
        self.embedding_size: int = self._session.get_outputs()[0].shape[1]
        self.device = "cuda" if CUDA in self._session.get_providers() else "cpu"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """scikit-learn's parallel tools copy fitted estimators, and a session can't be copied."""
        return OnnxEncoder, tuple(getattr(self, field.name) for field in fields(self))

    def embed(self, images: Sequence[ImageSource]) -> np.ndarray:
        """Return (images, embedding_size); the first unreadable image raises."""
        embeddings = np.empty((len(images), self.embedding_size), np.float32)
        with progress_bar(shown=len(images) > 50) as bar:
            for row, result in enumerate(bar.track(self.stream(images), len(images), description="Embedding")):
                embeddings[row] = or_raise(result)
        return embeddings

    def stream(self, images: Iterable[ImageSource]) -> Iterator[np.ndarray | UnreadableImageError]:
        """Yield each image's embedding, or why it has none, in order and in flat memory."""
        remaining, size = iter(images), GPU_BATCH_SIZE if self.device == "cuda" else 1
        for results in in_threads(self._embed_batch, iter(lambda: list(islice(remaining, size)), [])):
            yield from results

    def embed_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run([OUTPUT], {INPUT: pixels})[0])

    def _embed_batch(self, images: list[ImageSource]) -> list[np.ndarray | UnreadableImageError]:
        loaded: list[np.ndarray | UnreadableImageError] = []
        for image in images:
            try:
                loaded.append(load_image(image, self.image_size))
            except UnreadableImageError as error:
                loaded.append(error)
        pixels = [item for item in loaded if isinstance(item, np.ndarray)]
        embeddings = iter(self.embed_pixels(np.stack(pixels)) if pixels else ())
        return [next(embeddings) if isinstance(item, np.ndarray) else item for item in loaded]
