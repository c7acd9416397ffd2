"""An image once embedded: all that a classifier keeps of it."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from metamod_core.data.images import ImageSource, UnreadableImageError, in_threads, load_image, name_of
from metamod_core.models.encoder import OnnxEncoder

THUMBNAIL_SIZE = 112


@dataclass(frozen=True, eq=False)
class Picture:
    name: str
    digest: str  # of the pixels that the encoder saw
    embedding: np.ndarray
    thumbnail: bytes  # a JPEG


def embed_pictures(
    encoder: OnnxEncoder, images: Iterable[ImageSource], known: Iterable[Picture] = ()
) -> Iterator[Picture | UnreadableImageError]:
    """An image with the pixels of a `known` picture is not embedded again."""
    by_digest = {picture.digest: picture for picture in known}

    def embed(image: ImageSource) -> Picture | UnreadableImageError:
        try:
            pixels = load_image(image, encoder.image_size)
        except UnreadableImageError as error:
            return error
        digest = hashlib.sha256(pixels.tobytes()).hexdigest()[:32]
        if digest in by_digest:
            return replace(by_digest[digest], name=name_of(image))
        return Picture(name_of(image), digest, encoder.embed_pixels(pixels[None])[0], thumbnail(pixels))

    return in_threads(embed, images)


def thumbnail(pixels: np.ndarray) -> bytes:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    image.save(file, "JPEG", quality=85)
    return file.getvalue()
