"""Networks that embed images, each a run of blocks with a modulable norm."""

from collections.abc import Callable
from functools import partial

from metamod_core.backbones.base import Backbone
from metamod_core.backbones.conv4 import Conv4

BACKBONES: dict[str, Callable[[], Backbone]] = {f"conv4-{width}": partial(Conv4, width) for width in (32, 64, 128)}
