"""Exports of scikit-learn, LightGBM and XGBoost at the exporters' default options, against the
libraries' own predictions."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import pytest
import skl2onnx
import xgboost
from by_command import assert_same, run, run_peer
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common import data_types
from sklearn import (
    cluster,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(1)
# Not a multiple of the rows that a tree walk takes at once.
ROWS = RANDOM.normal(size=(403, 6)).astype(np.float32)
TRAINING, UNSEEN = slice(300), slice(300, None)
AMOUNT = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2] + RANDOM.normal(size=len(ROWS)) / 4
WITH_GAPS = np.where(RANDOM.random(ROWS.shape) < 0.15, np.float32("nan"), ROWS)
LABELS = {
    "two numbers": np.where(AMOUNT > 0, 1, 0),
    "three names": np.array(["low", "middling", "höch"])[np.digitize(AMOUNT, [-0.5, 0.5])],
}

CLASSIFIERS = {
    "logistic": linear_model.LogisticRegression(),
    "ridge": linear_model.RidgeClassifier(),
    "linear svm": svm.LinearSVC(),
    "svm": svm.SVC(),
    "svm with probabilities": svm.SVC(kernel="poly", probability=True, random_state=1),
    "tree": tree.DecisionTreeClassifier(random_state=1),
    "forest": ensemble.RandomForestClassifier(11, random_state=1),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=10, random_state=1),
    "adaboost": ensemble.AdaBoostClassifier(n_estimators=4, random_state=1),
    "bayes": naive_bayes.GaussianNB(),
    "neighbours": neighbors.KNeighborsClassifier(),
    "network": neural_network.MLPClassifier([8], max_iter=20, random_state=1),
    "pipeline": make_pipeline(
        preprocessing.StandardScaler(), SelectKBest(k=4), PCA(3), linear_model.LogisticRegression()
    ),
}
REGRESSORS = {
    "linear": linear_model.LinearRegression(),
    "svm": svm.SVR(),
    "sigmoid svm": svm.NuSVR(kernel="sigmoid"),
    "linear svm": svm.LinearSVR(random_state=1),
    "forest": ensemble.ExtraTreesRegressor(9, random_state=1),
    "boosting": ensemble.GradientBoostingRegressor(n_estimators=20, random_state=1),
    "outliers": ensemble.IsolationForest(n_estimators=3, random_state=1),
    "one class": svm.OneClassSVM(),
    "clusters": cluster.KMeans(3, random_state=1),
}
TRANSFORMERS = {
    "robust": preprocessing.RobustScaler(),
    "l1": preprocessing.Normalizer("l1"),
    "binary": preprocessing.Binarizer(threshold=0.25),
    "bins": preprocessing.KBinsDiscretizer(encode="onehot-dense"),
    "polynomial": preprocessing.PolynomialFeatures(),
}


def check_classifier(estimator: Any, rows: Any, outputs: list[Any]) -> None:
    labels, scores = outputs
    np.testing.assert_array_equal(labels.ravel(), estimator.predict(rows))
    if not hasattr(estimator, "predict_proba"):
        return
    expected = estimator.predict_proba(rows).astype(np.float32)
    if isinstance(scores, list):
        classes = estimator.classes_.tolist()
        assert_same(scores, [dict(zip(classes, row, strict=True)) for row in expected])
    else:
        assert_same(scores, expected)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_predicts_as_in_scikit_learn(name: str, labels: str, tmp_path: Path) -> None:
    estimator = clone(CLASSIFIERS[name]).fit(ROWS[TRAINING], LABELS[labels][TRAINING])
    model = skl2onnx.to_onnx(estimator, ROWS[:1])
    outputs = run(model, {"X": ROWS[UNSEEN]}, tmp_path)
    check_classifier(estimator, ROWS[UNSEEN], outputs)
    # Scores that are no probabilities have the exporter's own layout.
    assert_same(outputs, run_peer(model, {"X": ROWS[UNSEEN]}))


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_predicts_as_in_scikit_learn(name: str, tmp_path: Path) -> None:
    estimator = clone(REGRESSORS[name]).fit(ROWS[TRAINING], AMOUNT[TRAINING])
    # The exporter asks for these versions by itself, but not for an isolation forest.
    opsets = {"": 18, "ai.onnx.ml": 3} if name == "outliers" else None
    model = skl2onnx.to_onnx(estimator, ROWS[:1], target_opset=opsets)
    predicted = run(model, {"X": ROWS[UNSEEN]}, tmp_path)[0].ravel()
    assert_same(predicted, estimator.predict(ROWS[UNSEEN]).astype(predicted.dtype))


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_transformer_gives_scikit_learns_features(name: str, tmp_path: Path) -> None:
    estimator = clone(TRANSFORMERS[name]).fit(ROWS[TRAINING])
    outputs = run(skl2onnx.to_onnx(estimator, ROWS[:1]), {"X": ROWS[UNSEEN]}, tmp_path)
    assert_same(outputs, [estimator.transform(ROWS[UNSEEN]).astype(np.float32)])


def test_a_forest_of_two_targets_takes_float64_rows(tmp_path: Path) -> None:
    rows, targets = ROWS.astype(np.float64), np.stack([AMOUNT, -AMOUNT * 2], axis=1)
    estimator = ensemble.RandomForestRegressor(5, random_state=1).fit(rows, targets)
    (predicted,) = run(skl2onnx.to_onnx(estimator, rows[:1]), {"X": rows}, tmp_path)
    assert_same(predicted, estimator.predict(rows).astype(predicted.dtype))


@pytest.mark.parametrize("labels", LABELS)
def test_a_forest_names_the_leaves_that_rows_reach(labels: str, tmp_path: Path) -> None:
    estimator = clone(CLASSIFIERS["forest"]).fit(ROWS[TRAINING], LABELS[labels][TRAINING])
    options = {"decision_leaf": True, "zipmap": False}
    model = skl2onnx.to_onnx(estimator, ROWS[:1], options=options)
    leaves = run(model, {"X": ROWS[UNSEEN]}, tmp_path)[2]
    np.testing.assert_array_equal(leaves, estimator.apply(ROWS[UNSEEN]))


def test_names_are_hashed_as_in_scikit_learn(tmp_path: Path) -> None:
    names = np.array([["a", "ab"], ["abc", "abcd"], ["Köln", "a much longer name"]], object)
    hasher = FeatureHasher(64, input_type="string")
    declared = [("X", data_types.StringTensorType([None, 2]))]
    outputs = run(skl2onnx.to_onnx(hasher, initial_types=declared), {"X": names}, tmp_path)
    np.testing.assert_array_equal(outputs[0], hasher.transform(names).toarray())


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("rows", [1, 103])
def test_lightgbm_classifies_rows_with_gaps(labels: str, rows: int, tmp_path: Path) -> None:
    estimator = lightgbm.LGBMClassifier(n_estimators=15, n_jobs=1, verbose=-1)
    estimator.fit(WITH_GAPS[TRAINING], LABELS[labels][TRAINING])
    model = onnxmltools.convert_lightgbm(
        estimator, initial_types=[("X", FloatTensorType([None, 6]))]
    )
    unseen = WITH_GAPS[UNSEEN][:rows]
    check_classifier(estimator, unseen, run(model, {"X": unseen}, tmp_path, compiled=rows == 1))


def test_lightgbm_splits_on_categories(tmp_path: Path) -> None:
    rows = WITH_GAPS.copy()
    rows[:, 5] = np.arange(len(rows)) % 12 * 9
    estimator = lightgbm.LGBMRegressor(
        n_estimators=15, min_data_per_group=5, cat_smooth=1, n_jobs=1, verbose=-1
    ).fit(rows, AMOUNT + np.sin(rows[:, 5]) * 3, categorical_feature=[5])
    model = onnxmltools.convert_lightgbm(
        estimator, initial_types=[("X", FloatTensorType([None, 6]))]
    )
    assert b"BRANCH_EQ" in model.SerializeToString()
    assert_same(run(model, {"X": rows}, tmp_path)[0].ravel(), np.float32(estimator.predict(rows)))


@pytest.mark.parametrize("classes", [2, 3])
def test_xgboost_classifies_rows_with_gaps(classes: int, tmp_path: Path) -> None:
    labels = np.digitize(AMOUNT, [-0.5, 0.5][: classes - 1])
    estimator = xgboost.XGBClassifier(n_estimators=12, n_jobs=1)
    estimator.fit(WITH_GAPS[TRAINING], labels[TRAINING])
    model = onnxmltools.convert_xgboost(
        estimator, initial_types=[("X", FloatTensorType([None, 6]))]
    )
    check_classifier(estimator, WITH_GAPS, run(model, {"X": WITH_GAPS}, tmp_path))


@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson"])
def test_xgboost_regresses_rows_with_gaps(objective: str, tmp_path: Path) -> None:
    estimator = xgboost.XGBRegressor(n_estimators=12, objective=objective, n_jobs=1)
    estimator.fit(WITH_GAPS[TRAINING], np.abs(AMOUNT[TRAINING]))
    model = onnxmltools.convert_xgboost(
        estimator, initial_types=[("X", FloatTensorType([None, 6]))]
    )
    assert_same(run(model, {"X": WITH_GAPS}, tmp_path)[0].ravel(), estimator.predict(WITH_GAPS))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_table_of_names_and_gaps_is_encoded(compiled: bool, tmp_path: Path) -> None:
    table = pd.DataFrame(
        {
            "age": WITH_GAPS[:, 0],
            "town": RANDOM.choice(["Oslo", "Köln", "東京"], len(ROWS)),
            "size": RANDOM.choice(["s", "m", "l"], len(ROWS)),
            "floor": RANDOM.integers(4, size=len(ROWS)),
        }
    ).astype({"town": object, "size": object})
    table.loc[400, "town"] = "unheard of"
    estimator = make_pipeline(
        make_column_transformer(
            (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["age"]),
            (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["town"]),
            (preprocessing.OrdinalEncoder(), ["size"]),
            (preprocessing.OneHotEncoder(), ["floor"]),
        ),
        linear_model.LogisticRegression(),
    ).fit(table[TRAINING], LABELS["three names"][TRAINING])
    feed = {name: table[[name]][UNSEEN].to_numpy() for name in table}
    outputs = run(skl2onnx.to_onnx(estimator, table[:1]), feed, tmp_path, compiled=compiled)
    check_classifier(estimator, table[UNSEEN], outputs)


@pytest.mark.parametrize(
    "vectorizer", [TfidfVectorizer(), TfidfVectorizer(ngram_range=(1, 2)), CountVectorizer()]
)
def test_text_is_classified_as_in_scikit_learn(vectorizer: Any, tmp_path: Path) -> None:
    words = ["Good", "bad", "FINE", "awful", "film", "plot", "the", "very", "not", "1999"]
    texts = np.array([", ".join(RANDOM.choice(words, n % 9 + 1)) + "!" for n in range(60)], object)
    labels = np.where(["Good" in text for text in texts], "liked", "disliked")
    estimator = make_pipeline(clone(vectorizer), linear_model.LogisticRegression()).fit(
        texts, labels
    )
    model = skl2onnx.to_onnx(estimator, initial_types=[("X", data_types.StringTensorType([None]))])
    unseen = np.array([*texts[:9], "", "nothing known", "GOOD good film"], object)
    check_classifier(estimator, unseen, run(model, {"X": unseen}, tmp_path))


def test_a_dictionary_of_features_is_vectorised(tmp_path: Path) -> None:
    records = [{"a": 1.0, "b": 2.0}, {"b": 3.0, "c": -1.0}, {"a": 0.5, "c": 4.0}]
    estimator = make_pipeline(DictVectorizer(sparse=False), linear_model.Ridge()).fit(
        records, [1, 2, 3]
    )
    declared = data_types.DictionaryType(
        data_types.StringTensorType([1]), data_types.FloatTensorType([1])
    )
    model = skl2onnx.to_onnx(estimator, initial_types=[("X", declared)])
    record = {"c": np.float32(2), "unknown": np.float32(9), "a": np.float32(-1)}
    outputs = run(model, {"X": {key.encode(): value for key, value in record.items()}}, tmp_path)
    assert_same(outputs[0].ravel(), np.float32(estimator.predict([record])))
