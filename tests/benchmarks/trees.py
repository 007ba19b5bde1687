"""Tree ensembles at 1 row and at 10,000, beside ONNX Runtime: `./build.sh bench-trees`."""

import argparse
import importlib
import os
import statistics
import time
import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import tenon
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

FEATURES = 30
ROUNDS = 7


def exports(rows: Any, labels: Any) -> Iterator[tuple[str, Any]]:
    """Each library's default of 100 rounds. No ZipMap, whose dicts would hide the trees."""
    declared = [("X", FloatTensorType([None, FEATURES]))]
    forest = RandomForestClassifier(random_state=1).fit(rows, labels)
    yield "random forest, 3 classes", skl2onnx.to_onnx(forest, rows[:1], options={"zipmap": False})
    light = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(rows, labels)
    yield "LightGBM regressor", onnxmltools.convert_lightgbm(light, initial_types=declared)
    boosted = xgboost.XGBClassifier(n_jobs=1).fit(rows, labels == 0)
    yield "XGBoost, 2 classes", onnxmltools.convert_xgboost(boosted, initial_types=declared)


def session(engine: Any, model: bytes, threads: int) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    return engine.InferenceSession(model, options)


def seconds(call: Any, count: int) -> float:
    time.sleep(0.05)  # for the other engine's threads to stop spinning
    call()
    return timeit.timeit(call, number=count) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    engines = (tenon, importlib.import_module("onnxruntime"))
    rows, labels = make_classification(
        12_000, FEATURES, n_informative=12, n_classes=3, random_state=1
    )
    rows = rows.astype(np.float32)
    print("| Model | Threads | Rows | Tenon, us | ONNX Runtime, us | Ratio |\n" + "|---" * 6 + "|")
    for name, model in exports(rows[10_000:], labels[10_000:]):
        for threads in arguments.threads:
            sessions = [session(engine, model.SerializeToString(), threads) for engine in engines]
            for count, calls in ((1, 500), (10_000, 1)):
                runs = [partial(each.run, None, {"X": rows[:count]}) for each in sessions]
                np.testing.assert_allclose(*(run()[-1] for run in runs), atol=1e-4)
                rounds = [[seconds(run, calls) for run in runs] for _ in range(ROUNDS)]
                ours, theirs = (statistics.median(each) * 1e6 for each in zip(*rounds, strict=True))
                ratio = statistics.median(mine / peer for mine, peer in rounds)
                print(f"| {name} | {threads} | {count} | {ours:.1f} | {theirs:.1f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
