"""Few-shot image classification, and meta-training when only a few training classes exist."""

__version__ = "0.1.0"
