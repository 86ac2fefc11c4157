"""Times tree ensembles beside ONNX Runtime, from an array of rows to labels and ZipMap's dicts.

    python benchmarks/forests.py [--threads N] [--keep FOLDER] [NAME...]

The forests are trained on made-up data with 30 features, which takes a minute. The same calls go to
ONNX Runtime and to `armnn-compat` by turns, and each figure is the median of a call's time. A call
for one row gets another row each time, as a service's would.
"""

import argparse
import itertools
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from armnn_compat import onnxruntime as drop_in

FEATURES, TRAINING_ROWS, ROWS = 30, 10_000, 10_000
CATEGORIES = list(range(5))


def data(seed, classes):
    """With no classes, the target is a number. The first features are categories."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((TRAINING_ROWS, FEATURES), np.float32)
    x[:, CATEGORIES] = random.integers(0, 20, (len(x), len(CATEGORIES)))
    y = np.sin(x[:, :10]).sum(1) + (x[:, 10:20] * x[:, 20:]).sum(1) / 3
    return x, (np.argsort(np.argsort(y)) * classes // len(y) if classes else y)


def scikit_learn(name, classes, **options):
    from skl2onnx import to_onnx
    from sklearn import ensemble

    x, y = data(0, classes)
    labels = np.array(list("abcdefghij"))[y] if classes > 2 else y
    return to_onnx(getattr(ensemble, name)(random_state=0, **options).fit(x, labels), x[:1])


def booster(library, name, classes, fit=None, **options):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    estimator = getattr(__import__(library), name)(**options).fit(*data(0, classes), **fit or {})
    convert = getattr(onnxmltools, f"convert_{library}")
    return convert(estimator, initial_types=[("X", FloatTensorType([None, FEATURES]))])


# Each has its library's defaults, of 100 trees or rounds, unless it says otherwise.
FORESTS = {
    "random forest, 2 classes": lambda: scikit_learn("RandomForestClassifier", 2),
    "random forest, 10 named classes": lambda: scikit_learn("RandomForestClassifier", 10),
    "random forest of depth 8, regression": lambda: scikit_learn(
        "RandomForestRegressor", 0, max_depth=8, max_features="sqrt"
    ),
    "gradient boosting, 2 classes": lambda: scikit_learn(
        "GradientBoostingClassifier", 2, max_features="sqrt"
    ),
    "XGBoost, 2 classes": lambda: booster("xgboost", "XGBClassifier", 2),
    "XGBoost of 500 trees, regression": lambda: booster(
        "xgboost", "XGBRegressor", 0, n_estimators=500
    ),
    "LightGBM, 3 classes": lambda: booster("lightgbm", "LGBMClassifier", 3, verbose=-1),
    "LightGBM with categories, regression": lambda: booster(
        "lightgbm", "LGBMRegressor", 0, {"categorical_feature": CATEGORIES}, verbose=-1
    ),
}


def file_of(name, folder):
    path = folder and folder / f"{name}.onnx"
    if path and path.exists():
        return path.read_bytes()
    content = FORESTS[name]().SerializeToString()
    if path:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return content


def medians(functions, feeds, rounds):
    """Seconds for one call of each function."""
    times = [[] for _ in functions]
    for _, (function, found) in itertools.product(range(rounds), zip(functions, times)):
        start = time.perf_counter()
        for feed in feeds:
            function(feed)
        found.append((time.perf_counter() - start) / len(feeds))
    return list(map(statistics.median, times))


def as_table(output):
    return [list(row.values()) for row in output] if isinstance(output, list) else output


def runner(runtime, content, threads):
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return partial(runtime.InferenceSession(content, options).run, None)


def compare(content, threads):
    functions = [runner(runtime, content, threads) for runtime in (drop_in, onnxruntime)]
    x = data(1, 0)[0][:ROWS]
    # With more threads, ONNX Runtime adds the trees in another order, which decides ties.
    *labels, values = zip(functions[0]({"X": x}), runner(onnxruntime, content, 1)({"X": x}))
    np.testing.assert_allclose(*map(as_table, values), rtol=1e-4, atol=1e-5)
    assert all(np.array_equal(*pair) for pair in labels)
    many = medians(functions, [{"X": x}], 5)
    one = medians(functions, [{"X": row[None]} for row in x[:200]], 15)
    return [
        f"{ours * scale:.1f} / {theirs * scale:.1f} = {ours / theirs:.2f}"
        for (ours, theirs), scale in ((many, 1e3), (one, 1e6))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="parts of the names of the forests to time")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the trained forests")
    arguments = parser.parse_args()
    print(f"| Arm NN / ONNX Runtime | {ROWS:,} rows, ms | One row, us |\n|---|---|---|")
    for name in FORESTS:
        if any(part in name for part in arguments.names or [""]):
            cells = compare(file_of(name, arguments.keep), arguments.threads)
            print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
