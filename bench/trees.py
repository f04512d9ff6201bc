"""Tree ensembles as their libraries export them, beside ONNX Runtime: microseconds a run, and the ratio."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import redpoll
import skl2onnx
import xgboost
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

FEATURES, ROWS = 32, 10_000
Run = Callable[[dict[str, Any]], object]


def models(x: NDArray[Any], classes: NDArray[Any]) -> Iterator[tuple[str, Any]]:
    types = [("X", FloatTensorType([None, FEATURES]))]
    forest = ensemble.RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(x, classes)
    yield "random forest, 4 classes", skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False})
    boosted = ensemble.GradientBoostingRegressor(n_estimators=100, max_features=4, random_state=0).fit(x, classes)
    yield "gradient boosting, depth 3", skl2onnx.to_onnx(boosted, x[:1])
    binary = xgboost.XGBClassifier(n_estimators=300).fit(x, classes % 2)
    yield "XGBoost, 2 classes", onnxmltools.convert_xgboost(binary, initial_types=types)
    leafwise = lightgbm.LGBMClassifier(n_estimators=100, verbose=-1).fit(x, classes)
    yield "LightGBM, 4 classes, maps", onnxmltools.convert_lightgbm(leafwise, initial_types=types)


def microseconds(run: Run, batches: list[NDArray[Any]]) -> float:
    start = time.perf_counter()
    for batch in batches:
        run({"X": batch})
    return (time.perf_counter() - start) / len(batches) * 1e6


def main() -> None:
    onnxruntime.disable_telemetry_events()
    x, classes = datasets.make_classification(2 * ROWS, FEATURES, n_informative=16, n_classes=4, random_state=0)
    known, unseen = np.split(x.astype(np.float32), 2)
    for name, model in models(known, classes[:ROWS]):
        data = model.SerializeToString()
        for threads in 1, 2:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = threads, 3
            runs: list[Run] = [
                redpoll.load(data, threads).run,
                partial(onnxruntime.InferenceSession(data, options).run, None),
            ]
            for batches in np.split(unseen[:1000], 1000), [unseen]:
                ours, theirs = (min(microseconds(run, batches) for _ in range(9)) for run in runs)
                figures = f"{ours:10.1f} {theirs:10.1f} {theirs / ours:5.2f}x"
                print(f"{name:28}{threads} threads {len(batches[0]):6} rows {figures}")


if __name__ == "__main__":
    main()
