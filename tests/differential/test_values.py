"""Strings, containers, ai.onnx.ml and retired operators, node by node against ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import pytest
from by_command import RefusedError, assert_same, run, run_peer
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(2)
X = RANDOM.normal(size=(5, 3)).astype(np.float32)
IMAGE = RANDOM.normal(size=(2, 3, 5, 6)).astype(np.float32)
WORDS = np.array([["pear", "", "Äpfel"], ["fig", "pear", "a b"]], object)
LINES = np.array(["  One, two;three ", "", "x", "für alle; für-immer,"], object)
PARTS = [X[:2], X[2:3], X[3:]]


def parsed(graph: str, opset: int = 21) -> onnx.ModelProto:
    imports = f'"": {opset}, "ai.onnx.ml": 4, "com.microsoft": 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}")


def one_node(
    op: str, *inputs: Any, outputs: int = 1, opset: int = 21, ml: int = 4, **attributes: Any
) -> tuple[onnx.ModelProto, dict[str, Any]]:
    domain, _, name = op.rpartition(".")
    feed = {f"x{index}": value for index, value in enumerate(inputs)}
    results = [f"y{index}" for index in range(outputs)]
    declared = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for key, x in feed.items()
    ]
    node = helper.make_node(name, feed, results, domain=domain, **attributes)
    graph = helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name=y) for y in results])
    versions = {"": opset, "ai.onnx.ml": ml, "com.microsoft": 1}
    imports = [helper.make_opsetid(*entry) for entry in versions.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feed


def ml(op: str, *inputs: Any, **attributes: Any) -> tuple[onnx.ModelProto, dict[str, Any]]:
    return one_node(f"ai.onnx.ml.{op}", *inputs, **attributes)


def tokenizer(**attributes: Any) -> tuple[onnx.ModelProto, dict[str, Any]]:
    defaults = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    return one_node("com.microsoft.Tokenizer", LINES, **(defaults | attributes))


def random_trees(prefix: str, targets: int, *, weights_from: float = -1) -> dict[str, Any]:
    """Eleven trees with every kind of test, on thresholds that GRID's values meet exactly."""
    lists: dict[str, list[Any]] = {}

    def add(**entries: Any) -> None:
        for key, value in entries.items():
            lists.setdefault(key, []).append(value)

    modes = ["LEQ", "LT", "GTE", "GT", "LEQ", "LT", "EQ", "NEQ"]
    for tree in range(11):
        pending, made = [(0, 0)], 1
        for node, depth in pending:
            is_leaf = depth == 9 or RANDOM.random() < depth / 9
            add(
                nodes_treeids=tree,
                nodes_nodeids=node,
                nodes_featureids=int(RANDOM.integers(3)),
                nodes_modes="LEAF" if is_leaf else f"BRANCH_{RANDOM.choice(modes)}",
                nodes_values=float(RANDOM.integers(-2, 3)),
                nodes_missing_value_tracks_true=int(RANDOM.integers(2)),
                nodes_truenodeids=0 if is_leaf else made,
                nodes_falsenodeids=0 if is_leaf else made + 1,
            )
            for target in range(targets if is_leaf else 0):
                vote = {"treeids": tree, "nodeids": node, "ids": target}
                add(**{f"{prefix}_{key}": value for key, value in vote.items()})
                add(**{f"{prefix}_weights": RANDOM.uniform(weights_from, 1) / 11})
            if not is_leaf:
                pending += [(made, depth + 1), (made + 1, depth + 1)]
                made += 2
    return lists


GRID = RANDOM.choice([-2, -1, 0, 0.5, 1, 2, np.nan, np.inf, -np.inf], (61, 3)).astype(np.float32)
NODES = {
    **{
        f"trees {how}": ml(
            "TreeEnsembleRegressor",
            GRID,
            ml=3,
            n_targets=targets,
            aggregate_function=how,
            base_values=[0.5] * targets,
            **random_trees("target", targets),
        )
        for how, targets in [("SUM", 1), ("AVERAGE", 2), ("MIN", 1), ("MAX", 3)]
    },
    **{
        f"classes {labels} {how} from {low}": ml(
            "TreeEnsembleClassifier",
            GRID,
            ml=3,
            outputs=2,
            classlabels_strings=list("abc"[:labels]),
            post_transform=how,
            **random_trees("class", 1 if labels == 2 else labels, weights_from=low),
        )
        for labels, how, low in [
            (2, "NONE", 0),
            (2, "NONE", -1),
            (2, "LOGISTIC", -1),
            (3, "SOFTMAX", -1),
            (3, "SOFTMAX_ZERO", -1),
            (3, "PROBIT", 0),
        ]
    },
    "one margin": ml(
        "LinearClassifier",
        X,
        outputs=2,
        classlabels_ints=[4, 7],
        coefficients=[1.0, -1.0, 2.0],
        intercepts=[0.5],
    ),
    "linear svm": ml(
        "SVMClassifier",
        X,
        outputs=2,
        classlabels_ints=[4, 7, 1],
        coefficients=X[:3].ravel(),
        kernel_params=[0.0, 0.0, 0.0],
        rho=[0.5],
    ),
    "scaler": ml("Scaler", np.int64(X * 9), offset=[1.0], scale=[0.5]),
    "imputer": ml("Imputer", np.int64(X * 2), imputed_value_int64s=[7, 8, 9]),
    "largest": ml("Normalizer", np.abs(X), norm="MAX"),
    "extractor": ml("ArrayFeatureExtractor", WORDS[0], np.array([[2], [0]])),
    "vectorizer": ml("FeatureVectorizer", X, X[:, :1].copy(), inputdimensions=[2, 3]),
    "one hot": ml("OneHotEncoder", np.float32([[1.5, 3], [0, 9]]), cats_int64s=[3, 1, 0]),
    "to numbers": ml("CategoryMapper", WORDS, cats_strings=["pear", ""], cats_int64s=[5, 6]),
    "to names": ml("CategoryMapper", np.array([6, 1]), cats_strings=["a", "b"], cats_int64s=[5, 6]),
    "first encoder": ml("LabelEncoder", WORDS, ml=1, classes_strings=["fig", "pear"]),
    "nan key": ml("LabelEncoder", GRID, keys_floats=[np.nan, 1.0], values_strings=["gap", "one"]),
    "token pattern": tokenizer(tokenexp=r"[\pL]+", mincharnum=3, mark=1),
    "separators": tokenizer(separators=[" ", "[,;]"], mincharnum=2),
    "characters": tokenizer(separators=[""]),
    "no token": tokenizer(tokenexp="[0-9]", mark=1),
    "split": one_node("StringSplit", LINES, outputs=2, delimiter=",", maxsplit=1),
    "split at spaces": one_node("StringSplit", LINES, outputs=2, maxsplit=1),
    "match": one_node("RegexFullMatch", WORDS, pattern=r"\pL*"),
    "concatenate": one_node("StringConcat", WORDS, WORDS[:, :1].copy()),
    "equal": one_node("Equal", WORDS, np.array(["pear"], object)),
    "unique": one_node("Unique", WORDS, outputs=4),
    "transpose": one_node("Transpose", WORDS),
    "concat": one_node("Concat", WORDS, WORDS, axis=1),
    "gather": one_node("Gather", WORDS, np.array([2, 0]), axis=1),
    "where": one_node("Where", np.array([True, False, True]), WORDS, WORDS[::-1].copy()),
    "tile": one_node("Tile", WORDS, np.array([2, 2])),
    "floats to text": one_node("Cast", np.append(GRID[:9], X[:1] * 1e9, axis=0), to=8),
    "integers to text": one_node("Cast", np.int32(X * 99), to=8),
    "text to floats": one_node("Cast", np.array(["1e-3", " +2.5", "-INF", "NaN"], object), to=1),
    "text to integers": one_node("Cast", np.array(["100.5", "-7"], object), to=7),
    "skip-grams": one_node(
        "TfIdfVectorizer",
        np.array([list("abcabbca"), list("ccxabxcb")], object),
        mode="TFIDF",
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        pool_strings=list("abc" + "abca" + "abb"),
        ngram_counts=[0, 3, 7],
        ngram_indexes=[5, 1, 2, 3, 4, 0],
        weights=[1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
    ),
    "crop": one_node("Crop", IMAGE, opset=7, border=[1, 2, 0, 1]),
    "crop to a size": one_node("Crop", IMAGE, opset=7, border=[1, 2, 0, 0], scale=[2, 3]),
    "scaled tanh": one_node("ScaledTanh", X, opset=7, alpha=2.0, beta=0.5),
    "softplus": one_node("ParametricSoftplus", X, opset=7, alpha=2.0, beta=0.5),
    "scale": one_node("Scale", X, opset=7, scale=3.0),
    "variance": one_node(
        "MeanVarianceNormalization", IMAGE, opset=7, across_channels=1, normalize_variance=1
    ),
}

GRAPHS = {
    "edits": (
        """(seq(float[n, 3]) s, float[5, 3] x)
        => (seq(float[n, 3]) a, seq(float[n, 3]) b, float[m, 3] y)
        <int64 back = {-2}, int64 front = {0}> {
            grown = SequenceInsert(s, x)
            shorter = SequenceErase(grown)
            negated = Neg(x)
            a = SequenceInsert(shorter, negated)
            wedged = SequenceInsert(grown, negated, back)
            b = SequenceErase(wedged, front)
            y = ConcatFromSequence<axis = 0>(grown)
        }""",
        {"s": PARTS, "x": X},
    ),
    "strings cut and stacked": (
        """(string[2, 3] x) => (seq(string[2]) s, string[2, 3] y) {
            s = SplitToSequence<axis = -1, keepdims = 0>(x)
            y = ConcatFromSequence<axis = 1, new_axis = 1>(s)
        }""",
        {"x": WORDS},
    ),
    "uneven split": (
        """(float[5, 3] x) => (seq(float[n, 3]) s) <int32 each = {2}> {
            s = SplitToSequence(x, each)
        }""",
        {"x": X},
    ),
    "a split of one that drops its axis": (
        """(float[5, 3] x) => (seq(float[3]) s) <int64 each = {1}> {
            s = SplitToSequence<keepdims = 0>(x, each)
        }""",
        {"x": X},
    ),
    "map with a captured value": (
        """(seq(float[n, 3]) s, float[3] k) => (seq(float[n, 3]) t) {
            t = SequenceMap(s) <body = b (float[n, 3] item) => (float[n, 3] out) {
                out = Mul(item, k)
            }>
        }""",
        {"s": PARTS, "k": X[0]},
    ),
    "strings through a loop": (
        """(string[3] x) => (string[3] last, string[4, 3] all) <int64 trips = {4}, bool on = {1}> {
            last, all = Loop(trips, on, x) <body = b (int64 i, bool go, string[3] text)
                => (bool again, string[3] longer, string[3] kept) {
                again = Identity(go)
                count = Cast<to = 8>(i)
                longer = StringConcat(text, count)
                kept = Identity(text)
            }>
        }""",
        {"x": WORDS[0]},
    ),
    "strings through a scan": (
        """(string[2] start, string[2, 3] x) => (string[2] joined) {
            joined = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
                body = b (string[2] sum, string[2] next) => (string[2] out) {
                out = StringConcat(sum, next)
            }>
        }""",
        {"start": WORDS[:, 0].copy(), "x": WORDS},
    ),
    "counters kept in a sequence": (
        """(int64 trips) => (int64[n] y) <bool on = {1}> {
            empty = SequenceEmpty<dtype = 7>()
            s = Loop(trips, on, empty) <body = b (int64 i, bool go, seq(int64) list)
                => (bool again, seq(int64) longer) {
                again = Identity(go)
                longer = SequenceInsert(list, i)
            }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(s)
        }""",
        {"trips": np.array(300)},
    ),
    **{
        f"optional {name}": (
            """(optional(float[5, 3]) x) => (bool has, optional(float[5, 3]) y) {
                has = OptionalHasElement(x)
                y = Identity(x)
            }""",
            {"x": value},
        )
        for name, value in [("present", X), ("absent", None)]
    },
    "sparse map": (
        """(map(int64, float) x) => (float[1, 4] y) {
            y = ai.onnx.ml.CastMap<map_form = "SPARSE", max_map = 4>(x)
        }""",
        {"x": {3: np.float32(1.5), 1: np.float32(-2)}},
    ),
    "dense map": (
        """(map(int64, float) x) => (string[1, 2] y) {
            y = ai.onnx.ml.CastMap<cast_to = "TO_STRING">(x)
        }""",
        {"x": {3: np.float32(1.5), 1: np.float32(-2)}},
    ),
    "string constants": (
        """(int64[2] i) => (string[2] y) <string[3] names = {"a", "", "sea"}> {
            doubled = StringConcat(names, names)
            y = Gather(doubled, i)
        }""",
        {"i": np.array([2, 0])},
    ),
}


@pytest.mark.parametrize("name", NODES)
def test_a_node_gives_what_onnx_runtime_gives(name: str, tmp_path: Path) -> None:
    model, feed = NODES[name]
    assert_same(run(model, feed, tmp_path), run_peer(model, feed))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_gives_what_onnx_runtime_gives(name: str, compiled: bool, tmp_path: Path) -> None:
    graph, feed = GRAPHS[name]
    model = parsed(graph)
    assert_same(run(model, feed, tmp_path, compiled=compiled), run_peer(model, feed))


def test_case_changes_need_no_locale(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LC_ALL", "C")
    words = np.array(["Über", "ΣΟΦΊΑ", "Straße", "école"], object)
    model, feed = one_node(
        "StringNormalizer", words, case_change_action="UPPER", stopwords=["üBER"], locale="de_DE"
    )
    assert run(model, feed, tmp_path)[0].tolist() == ["ΣΟΦΊΑ", "STRAßE", "ÉCOLE"]


def chain(length: int, last_child: int) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """Both children of each branch are the next one, so it has 2**length paths."""
    children = [*range(1, length), last_child]
    is_leaf = [0] * (length - 1) + [int(last_child == 0)]
    return ml(
        "TreeEnsemble",
        X,
        ml=5,
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=[0] * length,
        nodes_modes=numpy_helper.from_array(np.zeros(length, np.uint8)),
        nodes_splits=numpy_helper.from_array(np.zeros(length, np.float32)),
        nodes_truenodeids=children,
        nodes_falsenodeids=children,
        nodes_trueleafs=is_leaf,
        nodes_falseleafs=is_leaf,
        leaf_targetids=[0],
        leaf_weights=numpy_helper.from_array(np.float32([7])),
    )


def test_branches_that_share_children_are_not_multiplied(tmp_path: Path) -> None:
    assert run(*chain(1000, 0), tmp_path)[0].ravel().tolist() == [7] * len(X)


REFUSALS = {
    "a tree has a cycle": chain(5, 2),
    "deeper than the limit of 16384": chain(16385, 0),
    "node 9 is not from 0 to 4": chain(5, 9),
    "read feature 2, and a row has 2": ml(
        "TreeEnsembleRegressor", X[:, :2].copy(), n_targets=1, **random_trees("target", 1)
    ),
    "holds 2 numbers for 1 vector": ml("LinearRegressor", X, coefficients=[1.0, 2.0]),
    "is refused: missing": one_node("RegexFullMatch", WORDS, pattern="(a"),
    "is refused: pattern too large": one_node("RegexFullMatch", WORDS, pattern=r"\pL{1000}" * 9),
    '"fig", is none of its': ml("OneHotEncoder", WORDS[1], cats_strings=["pear"], zeros=0),
    '"pear" is not a number': one_node("Cast", WORDS, to=1),
    "position 3 is outside a sequence of 3 items": (
        parsed("(seq(float[n, 3]) s, int64 i) => (float[n, 3] y) { y = SequenceAt(s, i) }"),
        {"s": PARTS, "i": np.array(3)},
    ),
    "items, and the limit is 16777216": (
        parsed("(float[n, 0] x) => (seq(float[1, 0]) s) { s = SplitToSequence(x) }"),
        {"x": np.zeros((1 << 40, 0), np.float32)},
    ),
    "holds nothing": (
        parsed("(optional(float[1]) x) => (float[1] y) { y = OptionalGetElement(x) }"),
        {"x": None},
    ),
    "is sequence; expected": (
        parsed("(seq(float[n, 3]) s) => (float[n, 3] y) { y = Relu(s) }"),
        {"s": PARTS},
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_cause(message: str, tmp_path: Path) -> None:
    with pytest.raises(RefusedError, match=message):
        run(*REFUSALS[message], tmp_path)
