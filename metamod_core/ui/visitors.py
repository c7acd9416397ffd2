"""Workspaces by the secret that each browser keeps, so that a reload finds the work and no one else can."""

import re
import threading
import time

from metamod_core.errors import InputError
from metamod_core.ui import limits
from metamod_core.ui.workspace import Workspace


class Visitors:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workspaces: dict[str, tuple[float, Workspace]] = {}  # longest idle first

    def workspace(self, secret: str) -> Workspace:
        if not re.fullmatch(r"[0-9a-f]{32}", secret):
            raise InputError("This page has lost its place. Reload it.")
        with self._lock:
            _, workspace = self._workspaces.pop(secret, None) or (0, Workspace())
            self._workspaces[secret] = (time.monotonic(), workspace)
        self.forget_idle()
        return workspace

    def forget_idle(self) -> None:
        with self._lock:
            sizes = {secret: w.n_examples + len(w.queries) for secret, (_, w) in self._workspaces.items()}
            pictures = sum(sizes.values())
            crowded = len(sizes) > limits.WORKSPACES
            # In a crowd, those who only looked go before those who have work to lose.
            for secret in sorted(sizes, key=lambda secret: crowded and sizes[secret] > 0):
                expired = time.monotonic() - self._workspaces[secret][0] > limits.WORKSPACE_SECONDS
                if expired or len(self._workspaces) > limits.WORKSPACES or pictures > limits.PICTURES_IN_ALL:
                    del self._workspaces[secret]
                    pictures -= sizes[secret]
