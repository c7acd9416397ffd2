"""Classifying with ONNX encoders. No torch, except to export an encoder the first time."""
