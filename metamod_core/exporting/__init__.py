"""From torch to ONNX, always with a check that the two agree."""
