"""A small NumPy network behind KServe's Python server."""

import kserve
import numpy as np


class Network(kserve.Model):
    def __init__(self):
        super().__init__("model")
        random, sizes = np.random.default_rng(0), [(64, 2048), (2048, 2048), (2048, 10)]
        self.layers = [random.normal(0, 1 / np.sqrt(size[0]), size) for size in sizes]
        self.ready = True

    def predict(self, payload, headers=None):
        values = np.array(payload["instances"])
        for weights in self.layers:
            values = np.tanh(values @ weights)
        return {"predictions": values.tolist()}


if __name__ == "__main__":
    kserve.ModelServer().start([Network()])
