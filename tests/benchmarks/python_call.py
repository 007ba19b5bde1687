"""The cost of InferenceSession.run on a one-node model, as a ratio to ONNX Runtime's."""

import importlib
import os
import statistics
import timeit
from functools import partial

import numpy as np
import onnx.parser
import tenon

ROUNDS = 41
CALLS = 2000
MODEL = """<ir_version: 8, opset_import: ["": 17]>
    one_node (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }"""


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = importlib.import_module("onnxruntime")
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    feed = {"x": np.array([[-1, 2, -3, 4]], np.float32)}
    calls = [
        partial(engine.InferenceSession(model).run, None, feed) for engine in (tenon, onnxruntime)
    ]
    np.testing.assert_array_equal(*(call() for call in calls))
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS for call in calls] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
    low, median, high = statistics.quantiles(mine / peer for mine, peer in rounds)
    print(f"Tenon {ours:.1f} us, ONNX Runtime {onnxruntime.__version__} {theirs:.1f} us a call")
    print(f"ratio {median:.2f} (quartiles {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
