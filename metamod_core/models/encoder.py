"""An encoder in ONNX Runtime. It holds no task state, so any number of users can share one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from metamod_core.data.images import ImageSource, UnreadableImageError, in_threads, load_image
from metamod_core.models.runtime import CUDA, open_session
from metamod_core.models.scoring import Scoring
from metamod_core.progress import progress_bar

INPUT, OUTPUT = "pixels", "embedding"
GPU_BATCH_SIZE = 32


class OnnxEncoder:
    def __init__(
        self, name: str, file: Path, scoring: Scoring, fingerprint: str, seen_classes: Sequence[str] = ()
    ) -> None:
        """`fingerprint` changes whenever the embeddings would."""
        self.name, self.file, self.scoring, self.fingerprint = name, file, scoring, fingerprint
        self.seen_classes = seen_classes
        self._session = open_session(file)
        self.image_size: int = self._session.get_inputs()[0].shape[1]
        self.embedding_size: int = self._session.get_outputs()[0].shape[1]
        self.device = "cuda" if CUDA in self._session.get_providers() else "cpu"

    def embed(self, images: Sequence[ImageSource]) -> np.ndarray:
        """Return (images, embedding_size); the first unreadable image raises."""
        embeddings = np.empty((len(images), self.embedding_size), np.float32)
        with progress_bar(shown=len(images) > 50) as bar:
            for row, result in enumerate(bar.track(self.stream(images), len(images), description="Embedding")):
                if isinstance(result, UnreadableImageError):
                    raise result
                embeddings[row] = result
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
