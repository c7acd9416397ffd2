"""A classifier as one ONNX file, with a script that runs it. No torch."""

import ast
import inspect
import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from metamod_core.data import decoding
from metamod_core.files import replacing, write_text
from metamod_core.inference import answers, predict_script
from metamod_core.inference.classifier import Classifier
from metamod_core.models.encoder import INPUT, OUTPUT
from metamod_core.models.runtime import open_session

CLASSIFIER, SCRIPT = "classifier.onnx", "predict.py"
TOLERANCE = 1e-3
SCRIPT_DOCSTRING = '''"""Classify images with the classifier.onnx beside this file: python predict.py IMAGE...

Needs: pip install onnxruntime numpy pillow (and pi-heif for HEIC photos). Exported by MetaMod.
"""'''


def export_classifier(classifier: Classifier, folder: Path) -> None:
    with replacing(folder / CLASSIFIER) as draft:
        onnx.save(_with_head(onnx.load(classifier.encoder.file), classifier), draft)
        _check_parity(classifier, draft)
    write_text(folder / SCRIPT, _script())


def _with_head(model: onnx.ModelProto, classifier: Classifier) -> onnx.ModelProto:
    constants = {
        "head.weights": classifier.weights,
        "head.bias": classifier.bias,
        "head.directions": classifier.directions.T,
        "head.least_similarity": classifier.least_similarity,
    }
    graph = model.graph
    graph.initializer.extend(numpy_helper.from_array(np.asarray(v, np.float32), name) for name, v in constants.items())
    graph.initializer.append(numpy_helper.from_array(np.array([1], np.int64), "head.axis"))
    graph.node.extend(
        [
            helper.make_node("Gemm", [OUTPUT, "head.weights", "head.bias"], ["head.logits"]),
            helper.make_node("Softmax", ["head.logits"], ["probabilities"]),
            helper.make_node("LpNormalization", [OUTPUT], ["head.direction"]),
            helper.make_node("MatMul", ["head.direction", "head.directions"], ["similarities"]),
            helper.make_node("ReduceMax", ["similarities", "head.axis"], ["head.nearest"], keepdims=0),
            helper.make_node("GreaterOrEqual", ["head.nearest", "head.least_similarity"], ["known"]),
        ]
    )
    first_axis = graph.input[0].type.tensor_type.shape.dim[0]
    batch = first_axis.dim_param or first_axis.dim_value
    del graph.output[:]
    graph.output.extend(
        [
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [batch, len(classifier.classes)]),
            helper.make_tensor_value_info("known", TensorProto.BOOL, [batch]),
            helper.make_tensor_value_info("similarities", TensorProto.FLOAT, [batch, len(classifier.examples)]),
        ]
    )
    helper.set_model_props(model, {"classifier": json.dumps(classifier.description)})
    return model


def _check_parity(classifier: Classifier, file: Path) -> None:
    size = classifier.encoder.image_size
    pixels = np.random.default_rng(0).integers(256, size=(1, size, size, 3), dtype=np.uint8)
    expected = classifier.probabilities(classifier.encoder.embed_pixels(pixels)[0])
    found = open_session(file, allow_cuda=False).run(["probabilities"], {INPUT: pixels})[0][0]
    if not np.abs(found - expected).max() <= TOLERANCE:
        raise RuntimeError(f"The exported probabilities differ by {np.abs(found - expected).max():.1e}.")


def _script() -> str:
    """Paste the product's own loader and answers together, so that the two can't drift apart."""
    imports: dict[str, None] = {}
    bodies = []
    for module in (decoding, answers, predict_script):
        source = inspect.getsource(module)
        found = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports |= dict.fromkeys(line for line in map(ast.unparse, found) if "metamod_core" not in line)
        bodies.append("\n".join(source.splitlines()[found[-1].end_lineno :]).strip())
    header = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    return f"{SCRIPT_DOCSTRING}\n\n{header}\n\n" + "\n\n\n".join(bodies) + "\n"
