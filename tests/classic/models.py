"""Models that skl2onnx and onnxmltools convert from scikit-learn, XGBoost and LightGBM.

Each of `MODELS` trains one on made-up data, and gives its bytes and feeds.
"""

import functools
import warnings

import numpy as np

ROWS, OPSETS = 150, {"": 21, "ai.onnx.ml": 3}
WORDS = "the a red green cat dog Runs sleeps über naïve fast 42 x".split()  # noqa: SIM905
MODELS = {}


def table(dtype=np.float32, missing=False):
    """Six features, of which the last two are small integers, and a value that depends on them."""
    random = np.random.default_rng(0)
    x = np.hstack([random.standard_normal((ROWS, 4)), random.integers(0, 8, (ROWS, 2))])
    y = x[:, 0] * x[:, 1] + x[:, 2] + np.isin(x[:, 4], [1, 4, 6]) + random.standard_normal(ROWS) / 4
    if missing:
        x[random.random(x.shape) < 0.1] = np.nan
    return x.astype(dtype), y


def targets(kind, y):
    """ "real", "reals" (two of them), "positive", a number of classes, or "named" for three."""
    if isinstance(kind, int) or kind == "named":
        count = 3 if kind == "named" else kind
        classes = np.argsort(np.argsort(y)) * count // len(y)
        return np.array(["low", "middle", "high"])[classes] if kind == "named" else classes
    return {"real": y, "reals": np.stack([y, y * y], 1), "positive": np.exp(y / 4)}[kind]


def built(text):
    """An estimator from Python text, in which every name of scikit-learn's is known."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.gaussian_process import kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.utils import all_estimators

    np.random.seed(0)
    return eval(text, {**dict(all_estimators()), "pipeline": make_pipeline, "kernels": kernels})


def model(name):
    def register(function, *arguments, **options):
        @functools.cache
        def made():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                proto, feeds = function(*arguments, **options)
            return proto.SerializeToString(), feeds

        MODELS[name] = made

    return register


def from_table(text, kind, dtype=np.float32, missing=False, positive=False, **options):
    from skl2onnx import to_onnx

    x, y = table(dtype, missing)
    x = abs(x) if positive else x
    estimator = built(text).fit(x[:100], targets(kind, y[:100]))
    return to_onnx(estimator, x[:1], options=options or None, target_opset=OPSETS), {"X": x}


def from_frame(text):
    import pandas
    from skl2onnx import to_onnx

    x, y = table(missing=True)
    random = np.random.default_rng(1)
    frame = pandas.DataFrame({"age": x[:, 0], "fare": x[:, 1]})
    frame["rooms"] = random.integers(1, 5, ROWS)
    for name in "town", "pet":
        frame[name] = pandas.Series(random.choice(WORDS[:5], ROWS), dtype=object)
    estimator = built(text).fit(frame, targets("named", y))
    frame.loc[3, "town"] = "elsewhere"
    return to_onnx(estimator, frame[:1]), {x: frame[[x]].to_numpy() for x in frame}


def from_text(text, **options):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType

    random = np.random.default_rng(2)
    lines = [" ".join(random.choice(WORDS, random.integers(12))) + "." for _ in range(ROWS)]
    estimator = built(text).fit(lines[:100], random.integers(3, size=100))
    first = estimator[0] if hasattr(estimator, "steps") else estimator
    options = {type(first): {"locale": "C.UTF-8", **options}}
    proto = to_onnx(estimator, initial_types=[("X", StringTensorType([None, 1]))], options=options)
    return proto, {"X": np.array(lines, object)[:, None]}


def from_dicts():
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType

    x, y = table()
    rows = [dict(zip(WORDS, row.tolist())) for row in x]
    estimator = built("pipeline(DictVectorizer(), Ridge())").fit(rows, y)
    kind = DictionaryType(StringTensorType([1]), FloatTensorType([]))
    return to_onnx(estimator, initial_types=[("X", kind)]), {"X": {"red": 2.0, "new": 1, "a": -1.5}}


def from_hashed():
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType

    x = np.random.default_rng(3).choice(WORDS, (ROWS, 3)).astype(object)
    estimator = built("FeatureHasher(16, input_type='string')").fit(x)
    return to_onnx(estimator, initial_types=[("X", StringTensorType([None, 3]))]), {"X": x}


def from_booster(library, name, kind, fit=None, **options):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    x, y = table(missing=True)
    estimator = getattr(__import__(library), name)(n_estimators=12, n_jobs=1, **options)
    estimator.fit(x, targets(kind, y), **fit or {})
    convert = getattr(onnxmltools, f"convert_{library}")
    return convert(estimator, initial_types=[("X", FloatTensorType([None, 6]))]), {"X": x}


CLASSIFIERS = [
    "AdaBoostClassifier(n_estimators=4)",
    "BaggingClassifier(n_estimators=3)",
    "BernoulliNB()",
    "CalibratedClassifierCV(LinearSVC(), cv=2)",
    "CalibratedClassifierCV(GaussianNB(), cv=2, method='isotonic')",
    "DecisionTreeClassifier()",
    "ExtraTreesClassifier(8)",
    "GaussianNB()",
    "GradientBoostingClassifier(n_estimators=9)",
    "HistGradientBoostingClassifier(max_iter=9, min_samples_leaf=4)",
    "KNeighborsClassifier()",
    "KNeighborsClassifier(weights='distance', metric='manhattan')",
    "LinearDiscriminantAnalysis()",
    "LinearSVC()",
    "LogisticRegression()",
    "MLPClassifier((9,), max_iter=20)",
    "NuSVC(kernel='sigmoid')",
    "OneVsRestClassifier(LogisticRegression())",
    "Perceptron()",
    "QuadraticDiscriminantAnalysis()",
    "RandomForestClassifier(10)",
    "RidgeClassifier()",
    "SGDClassifier(loss='modified_huber')",
    "SGDClassifier(loss='log_loss')",
    "SVC()",
    "SVC(probability=True)",
    "SVC(kernel='poly', probability=True)",
    "SVC(kernel='linear', decision_function_shape='ovo')",
    "StackingClassifier([('a', GaussianNB()), ('b', DecisionTreeClassifier())], cv=2)",
    "VotingClassifier([('a', GaussianNB()), ('b', RidgeClassifier())], flatten_transform=False)",
    "pipeline(StandardScaler(), PCA(4), RandomForestClassifier(5))",
]
REGRESSORS = [
    "AdaBoostRegressor(n_estimators=4)",
    "BaggingRegressor(n_estimators=3)",
    "BayesianRidge()",
    "GaussianProcessRegressor(kernels.RBF(), alpha=0.1)",
    "GradientBoostingRegressor(n_estimators=9)",
    "HistGradientBoostingRegressor(max_iter=9)",
    "KNeighborsRegressor()",
    "LinearSVR()",
    "MLPRegressor(hidden_layer_sizes=(9,), max_iter=20)",
    "PLSRegression()",
    "RandomForestRegressor(10)",
    "Ridge()",
    "SVR()",
    "SVR(kernel='poly', degree=2)",
    "pipeline(MinMaxScaler(), GradientBoostingRegressor(n_estimators=9))",
]
OTHERS = [
    "BayesianGaussianMixture(n_components=2)",
    "Binarizer(threshold=1.0)",
    "GaussianMixture(3)",
    "GaussianRandomProjection(3)",
    "IsolationForest(n_estimators=3)",
    "KBinsDiscretizer(encode='onehot-dense')",
    "KMeans(3)",
    "KernelPCA(3, kernel='rbf')",
    "LocalOutlierFactor(5, novelty=True)",
    "MaxAbsScaler()",
    "Normalizer('l1')",
    "Normalizer('l2')",
    "Normalizer('max')",
    "OneClassSVM()",
    "PolynomialFeatures()",
    "PowerTransformer()",
    "RandomTreesEmbedding(3, sparse_output=False)",
    "RobustScaler()",
    "SGDOneClassSVM()",
    "SelectKBest(k=3)",
    "TruncatedSVD(3)",
]
for _text in CLASSIFIERS:
    for _kind in 2, "named":
        model(f"{_text} {_kind}")(from_table, _text, _kind)
for _text in REGRESSORS:
    model(_text)(from_table, _text, "real")
for _text in OTHERS:
    model(_text)(from_table, _text, 3)
for _text in "LinearRegression()", "RandomForestRegressor(5)", "MultiOutputRegressor(SVR())":
    model(f"{_text} reals")(from_table, _text, "reals")
for _text in "PoissonRegressor()", "TweedieRegressor(power=1.5)":
    model(_text)(from_table, _text, "positive")
for _text in "MultinomialNB()", "ComplementNB()", "CategoricalNB(min_categories=9)":
    model(_text)(from_table, _text, 3, np.int64, positive=True)
for _text in "SimpleImputer()", "KNNImputer()", "RandomForestClassifier(6)":
    model(f"{_text} missing")(from_table, _text, 3, missing=True)
for _text in "GaussianProcessRegressor(alpha=0.1)", "Ridge()", "KNeighborsRegressor()":
    model(f"{_text} float64")(from_table, _text, "real", np.float64)
for _text in "OneVsOneClassifier(LogisticRegression())", "LogisticRegression()":
    model(f"{_text} float64")(from_table, _text, 3, np.float64, zipmap=False)
for _text in "RandomForestClassifier(5)", "LogisticRegression()", "SVC(probability=True)":
    model(f"{_text} int64")(from_table, _text, 10, np.int64, zipmap=False)
model("neighbours by CDist")(from_table, "KNeighborsClassifier()", 3, optim="cdist")
model("raw scores")(from_table, "GradientBoostingClassifier(n_estimators=5)", 2, raw_scores=True)
model("columns")(from_table, "LogisticRegression()", "named", zipmap="columns")
model("decision path")(from_table, "RandomForestClassifier(2)", 2, decision_path=True, zipmap=False)
model("decision leaf")(from_table, "DecisionTreeRegressor()", "real", decision_leaf=True)

COLUMNS = """pipeline(ColumnTransformer([
    ('numbers', pipeline(SimpleImputer(), StandardScaler()), ['age', 'fare']),
    ('rooms', OneHotEncoder(), ['rooms']),
    ('categories', {}, ['town', 'pet']),
]), {})"""
for _name, _encoder, _last in [
    ("one-hot", "OneHotEncoder(handle_unknown='ignore')", "LogisticRegression()"),
    (
        "ordinal",
        "OrdinalEncoder(handle_unknown='use_encoded_value', unknown_value=-1)",
        "RandomForestClassifier(5)",
    ),
]:
    model(f"{_name} columns")(from_frame, COLUMNS.format(_encoder, _last))
for _text in (
    "CountVectorizer(binary=True, stop_words=['the', 'cat'])",
    "TfidfVectorizer(ngram_range=(1, 3), sublinear_tf=True)",
    "TfidfVectorizer(analyzer='char', ngram_range=(2, 2))",
    "pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())",
    "pipeline(CountVectorizer(), TfidfTransformer(), MultinomialNB())",
):
    model(_text)(from_text, _text)
model("words between separators")(from_text, "CountVectorizer()", separators=[" ", "[.]"])
model("dicts")(from_dicts)
model("hashed")(from_hashed)

for _library, _prefix, _options in [
    ("xgboost", "XGB", {}),
    ("lightgbm", "LGBM", {"verbose": -1, "min_child_samples": 3}),
]:
    for _kind in 2, 4:
        model(f"{_library} {_kind}")(
            from_booster, _library, f"{_prefix}Classifier", _kind, **_options
        )
    model(_library)(from_booster, _library, f"{_prefix}Regressor", "real", **_options)
model("xgboost forest")(from_booster, "xgboost", "XGBRFClassifier", 2)
model("xgboost poisson")(
    from_booster, "xgboost", "XGBRegressor", "positive", objective="count:poisson"
)
model("lightgbm categories")(
    from_booster,
    "lightgbm",
    "LGBMClassifier",
    "named",
    fit={"categorical_feature": [4, 5]},
    verbose=-1,
    min_child_samples=3,
    min_data_per_group=2,
    cat_smooth=1,
)
