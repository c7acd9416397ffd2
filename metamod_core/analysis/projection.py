"""Embeddings on a flat map."""

import numpy as np


def to_plane(rows: np.ndarray, guides: np.ndarray) -> np.ndarray:
    """Project `rows` on the two main axes of `guides`, into the unit square. Both axes share one scale."""
    centred = guides - guides.mean(0)
    axes = np.linalg.eigh(centred @ centred.T)[1][:, :-3:-1].T @ centred
    if len(guides) == 2:  # two guides span one axis; the other is the main one of what they leave
        rest = rows - rows.mean(0)
        rest -= np.outer(rest @ axes[0], axes[0]) / max(axes[0] @ axes[0], 1e-12)
        axes[1] = np.linalg.svd(rest, full_matrices=False)[2][0]
    points = rows @ (axes / np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-12)).T
    middle, extent = (points.max(0) + points.min(0)) / 2, max(np.ptp(points, axis=0).max(), 1e-12)
    return (points - middle) / extent + 0.5
