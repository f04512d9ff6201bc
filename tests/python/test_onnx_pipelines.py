"""Exports of scikit-learn, XGBoost and LightGBM give what ONNX Runtime gives."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import redpoll
import skl2onnx
import xgboost
from onnx_helpers import assert_matches_onnx_runtime, noise
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx.common import data_types
from sklearn import (
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_extraction,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore")

X = noise(120, 5)
NUMBERS = X[:, 0] * 2 + np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3]
TWO, THREE = (NUMBERS > 0).astype(int), np.array(["low", "mid", "high"])[np.digitize(NUMBERS, [-1, 1])]
UNSEEN = noise(41, 5, seed=1)
WITH_GAPS = np.where(noise(120, 5, seed=2) > 1, np.nan, X).astype(np.float32)
SENTENCES = np.array(
    [
        "The quick brown fox",
        "the lazy dog, the DOG",
        "Über den Fluß springt der Fuchs",
        "fox and dog",
        "",
        "a dog's life",
    ]
    * 2
)

CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", random_state=0),
    linear_model.RidgeClassifier(),
    svm.SVC(),
    svm.SVC(kernel="poly", probability=True, random_state=0),
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(11, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0),
    ensemble.HistGradientBoostingClassifier(max_iter=9),
    ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    ensemble.BaggingClassifier(n_estimators=3, random_state=0),
    multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier((8,), max_iter=20, random_state=0),
]
OTHERS = [
    linear_model.Ridge(),
    svm.LinearSVR(),
    svm.SVR(),
    svm.OneClassSVM(),
    ensemble.ExtraTreesRegressor(9, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=9, random_state=0),
    ensemble.IsolationForest(n_estimators=3, random_state=0),
    cluster.KMeans(3, random_state=0),
    mixture.GaussianMixture(2, random_state=0),
    decomposition.PCA(2),
    feature_selection.SelectKBest(feature_selection.f_regression, k=2),
    preprocessing.Binarizer(),
    preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
    preprocessing.MinMaxScaler(),
    preprocessing.Normalizer("l1"),
    preprocessing.PolynomialFeatures(),
    preprocessing.PowerTransformer(),
]


def name_of(value):
    return type(value).__name__


def assert_rows_match(model, rows):
    name = model.graph.input[0].name
    assert_matches_onnx_runtime(model, {name: rows}, {name: rows[:1]}, tolerance=1e-4)


@pytest.mark.parametrize("labels", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=name_of)
def test_a_classifier(classifier, labels):
    pipeline = make_pipeline(preprocessing.StandardScaler(), classifier).fit(X, labels)
    model = skl2onnx.to_onnx(pipeline, X[:1])
    assert_rows_match(model, UNSEEN)
    predicted, _ = redpoll.load(model.SerializeToString()).run(UNSEEN).values()
    assert predicted.tolist() == pipeline.predict(UNSEEN).tolist()


@pytest.mark.parametrize("estimator", OTHERS, ids=name_of)
def test_a_regressor_or_transformer(estimator):
    assert_rows_match(
        skl2onnx.to_onnx(estimator.fit(X, NUMBERS), X[:1], target_opset={"": 18, "ai.onnx.ml": 3}), UNSEEN
    )


def test_a_table_of_strings_and_numbers_with_gaps():
    table = np.column_stack([THREE, THREE[::-1], WITH_GAPS[:, :2]]).astype(object)
    table[:, 2:] = WITH_GAPS[:, :2]
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0]),
        (preprocessing.OrdinalEncoder(), [1]),
        (make_pipeline(impute.SimpleImputer(), preprocessing.RobustScaler()), [2, 3]),
    )
    pipeline = make_pipeline(columns, ensemble.RandomForestClassifier(5, random_state=0)).fit(table, TWO)
    types = [(name, data_types.StringTensorType([None, 1])) for name in "ab"] + [
        ("c", data_types.FloatTensorType([None, 2]))
    ]
    feeds = {
        "a": np.array([["new"], ["low"]], object),
        "b": table[:2, 1:2],
        "c": np.float32([[np.nan, 1], [2, np.nan]]),
    }
    assert_matches_onnx_runtime(skl2onnx.to_onnx(pipeline, initial_types=types), feeds)


def test_a_dict_of_features():
    rows = [{"a": 1.0, "b": 2.0}, {"b": -1.0, "c": 3.0}, {"a": 0.5}]
    pipeline = make_pipeline(feature_extraction.DictVectorizer(sparse=False), linear_model.Ridge()).fit(rows, [1, 2, 3])
    entries = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([]))
    assert_matches_onnx_runtime(
        skl2onnx.to_onnx(pipeline, initial_types=[("x", entries)]), *({"x": row} for row in rows)
    )


@pytest.mark.parametrize(
    "vectorizer",
    [
        text.CountVectorizer(),
        text.CountVectorizer(ngram_range=(1, 3), binary=True, lowercase=False),
        text.CountVectorizer(analyzer="char", ngram_range=(2, 2)),
        text.TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        text.TfidfVectorizer(stop_words=["the", "and"], token_pattern=r"\b\w+\b", norm="l1"),
    ],
)
def test_a_text_classifier(vectorizer):
    pipeline = make_pipeline(vectorizer, naive_bayes.MultinomialNB()).fit(SENTENCES, THREE[: len(SENTENCES)])
    types = [("text", data_types.StringTensorType([None, 1]))]
    model = skl2onnx.to_onnx(pipeline, initial_types=types, options={id(vectorizer): {"locale": "C.UTF-8"}})
    assert_rows_match(model, np.append(SENTENCES, "unknown words only").astype(object)[:, None])


def test_hashed_features():
    words = np.array([["a"], ["fox"], ["Über"]], object)
    hasher = feature_extraction.FeatureHasher(8, input_type="string", dtype=np.float32).fit(words)
    assert_rows_match(skl2onnx.to_onnx(hasher, initial_types=[("x", data_types.StringTensorType([None, 1]))]), words)


@pytest.mark.parametrize("targets", [TWO, np.digitize(NUMBERS, [-1, 1]), NUMBERS], ids=["two", "three", "numbers"])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "lightgbm with categories"])
def test_boosted_trees(library, targets):
    rows, more = WITH_GAPS.copy(), {}
    kind = "Regressor" if targets is NUMBERS else "Classifier"
    if library == "xgboost":
        booster = getattr(xgboost, f"XGB{kind}")(n_estimators=12, n_jobs=1)
    else:
        booster = getattr(lightgbm, f"LGBM{kind}")(
            n_estimators=12, n_jobs=1, min_child_samples=3, min_data_per_group=1, cat_smooth=1, verbose=-1
        )
    if "categories" in library:
        rows[:, 0], more = np.digitize(X[:, 0], np.arange(-2, 2, 0.4)) * 7 % 11, {"categorical_feature": [0]}
    convert = onnxmltools.convert_xgboost if library == "xgboost" else onnxmltools.convert_lightgbm
    model = convert(booster.fit(rows, targets, **more), initial_types=[("x", booster_types.FloatTensorType([None, 5]))])
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert_rows_match(model, rows)
    predicted = next(iter(redpoll.load(model.SerializeToString()).run(rows).values()))
    np.testing.assert_allclose(predicted.ravel(), booster.predict(rows), atol=1e-5)
