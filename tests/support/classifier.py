"""A small classifier as an `.onnx` file, with labelled rows whose scores NumPy can check."""

import numpy as np

from tests.support.own_files import save_onnx

_WIDTH, CLASSES = 16, 4
CENTRES = np.random.default_rng(0).normal(size=(CLASSES, _WIDTH)).astype(np.float32)


def save_classifier(name, centres=CENTRES):
    nodes = [("MatMul", "x w", "logits")]
    return save_onnx(name, {"x": ("float32", ["batch", _WIDTH])}, nodes, ["logits"], w=centres.T)


def labelled_rows(count, seed=1):
    """Rows near their class's centre. A tenth of the labels is drawn anew."""
    random = np.random.default_rng(seed)
    classes = random.integers(CLASSES, size=count)
    x = CENTRES[classes] + random.normal(0, 0.1, (count, _WIDTH)).astype(np.float32)
    labels = np.where(random.random(count) < 0.1, random.integers(CLASSES, size=count), classes)
    return {"x": x, "label": labels}


def accuracy(rows, centres=CENTRES):
    return np.mean((rows["x"] @ centres.T).argmax(axis=1) == rows["label"])
