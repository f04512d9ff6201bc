"""Operators on strings, and the general operators when they are given strings."""

import numpy as np
from onnx_helpers import one_node

from .onnx_trials import model_trial, node_trial
from .trials import generates

WORDS = [
    "",
    "a",
    "b",
    "ab",
    "The",
    "the",
    "THE",
    "cat",
    "Straße",
    "ÉCOLE",
    "école",
    "Привет",
    "中文",
    "a_1",
    "42",
    "🐦",
]
PATTERNS = [
    r"[a-zA-Z0-9_]+",
    r"\b\w\w+\b",
    r"\S+",
    r"\pL+",
    r"(?i)école|the",
    r"a|ab|abb",
    r"a*",
    r"^\w+",
    r"\d+$",
    r"[^ ,]{2,3}",
    r".+?",
    r"\p{Cyrillic}+",
    r"[[:upper:]]\w*",
]


def strings(random, shape, among=WORDS):
    return np.array([random.pick(*among) for _ in range(int(np.prod(shape)))], object).reshape(shape)


def sentences(random, shape):
    def sentence():
        return "".join(
            random.pick(*WORDS) + random.pick(" ", " ", "  ", ",", ", ", "") for _ in range(random.between(0, 6))
        )

    return strings(random, shape, [sentence() for _ in range(4)])


def broadcast_pair(random):
    shape = random.shape(0, 3)
    return [strings(random, [random.pick(1, extent) for extent in shape[random.between(0, 1) :]]) for _ in range(2)]


@generates("onnx", "StringConcat", "Equal")
def on_two_strings(random, operator, folder):
    return node_trial(random, operator, broadcast_pair(random))


@generates("onnx", "Where")
def between_strings(random, operator, folder):
    x, y = broadcast_pair(random)
    return node_trial(random, operator, [random.array(np.broadcast_shapes(x.shape, y.shape), bool), x, y])


@generates("onnx", "Concat", "Expand", "Gather", "ScatterElements", "Slice", "Tile", "Transpose", "Unique", "Identity")
def moving_strings(random, operator, folder):
    # ONNX Runtime's Gather copies only the first string of each row.
    x = strings(random, random.shape(1, 1 if operator == "Gather" else 3))
    rest, attributes = {
        "Concat": ([strings(random, x.shape)], {"axis": random.axis(x.ndim)}),
        "Expand": ([np.array([2, *x.shape])], {}),
        "Gather": ([random.array([4], np.int64, 0, len(x) - 1)], {}),
        "ScatterElements": ([np.zeros_like(x[:1], np.int64), strings(random, x[:1].shape)], {}),
        "Slice": ([np.array([item]) for item in (-1, -9, 0, -random.between(1, 2))], {}),
        "Tile": ([random.array([x.ndim], np.int64, 1, 3)], {}),
        "Unique": ([], {"sorted": random.between(0, 1), "axis": random.pick(None, 0)}),
    }.get(operator, ([], {}))
    return node_trial(random, operator, [x, *rest], 4 if operator == "Unique" else 1, attributes=attributes)


@generates("onnx", "Cast")
def to_and_from_strings(random, operator, folder):
    if random.chance():
        x = random.array([6], random.pick(np.float32, np.float64, np.float16, np.int8, np.int64, np.uint64, bool))
        if x.dtype.kind == "f":
            x[:4] = np.nan, np.inf, -np.inf, 100
            x[5] *= random.pick(1, 1e-4, 1e4 if x.dtype == np.float16 else 1e20) / 4
        return node_trial(random, operator, [x], attributes={"to": 8})
    to = random.pick(1, 6, 7, 10, 11)
    numbers = ["0", "-17", "+3", " 12", "100.5", "007"] + ["1e-3", "-INF", "NaN", "inf", ".5"] * (to not in (6, 7))
    return node_trial(random, operator, [strings(random, random.shape(0, 2), numbers)], attributes={"to": to})


@generates("onnx", "StringSplit")
def splitting(random, operator, folder):
    attributes = {"delimiter": random.pick(None, "", " ", ",", ", ", "é"), "maxsplit": random.pick(None, 0, 1, 2)}
    return node_trial(random, operator, [sentences(random, random.shape(0, 2))], 2, attributes=attributes)


@generates("onnx", "RegexFullMatch")
def matching(random, operator, folder):
    return node_trial(random, operator, [strings(random, [3, 8])], attributes={"pattern": random.pick(*PATTERNS)})


@generates("onnx", "StringNormalizer")
def normalizing(random, operator, folder):
    attributes = {
        "case_change_action": random.pick(None, "LOWER", "UPPER", "NONE"),
        "is_case_sensitive": random.pick(None, 0, 1),
        "stopwords": random.pick(None, ["the"], ["École", "a"], WORDS),
        "locale": "C.UTF-8",
    }
    x = strings(random, [1] * random.between(0, 1) + [random.between(1, 8)])
    return node_trial(random, operator, [x], attributes=attributes)


@generates("onnx", "com.microsoft.Tokenizer")
def tokenizing(random, operator, folder):
    how = random.pick(
        {"tokenexp": random.pick(".", *PATTERNS)},
        {"separators": random.pick([""], [" "], [" +", ","], [", ", "a", r"\d"], ["b*"])},
    )
    attributes = {"mark": random.between(0, 1), "mincharnum": random.pick(1, 1, 2, 3), "pad_value": "#", **how}
    return node_trial(random, operator, [sentences(random, random.shape(1, 2))], attributes=attributes)


@generates("onnx", "com.microsoft.MurmurHash3")
def hashing(random, operator, folder):
    shape = random.shape(0, 2)
    x = random.pick(sentences(random, shape), random.array(shape, random.pick(np.int32, np.int64, np.float32)))
    attributes = {"seed": random.pick(None, 1, -7), "positive": random.pick(None, 0, 1)}
    return node_trial(random, operator, [x], attributes=attributes)


@generates("onnx", "TfIdfVectorizer")
def counting_ngrams(random, operator, folder):
    alphabet = random.pick(np.array(WORDS[:4], object), np.array([-3, 0, 5, 9]), np.array([0, 1, 2, 3], np.int32))
    grams = [
        sorted({tuple(random.choice(alphabet[:3], size)) for _ in range(random.between(size == 1, 5))})
        for size in (1, 2, 3)
    ]
    count = sum(map(len, grams))
    pool = [token for group in grams for gram in group for token in gram]
    shortest = random.between(1, 3)
    attributes = {
        "pool_strings" if alphabet.dtype == object else "pool_int64s": np.array(pool, alphabet.dtype).tolist(),
        "ngram_counts": [0, len(grams[0]), len(grams[0]) + 2 * len(grams[1])],
        "ngram_indexes": random.permutation(count).tolist(),
        "min_gram_length": shortest,
        "max_gram_length": random.between(shortest, 3),
        "max_skip_count": random.between(0, 3),
        "mode": random.pick("TF", "IDF", "TFIDF"),
    }
    if random.chance():
        attributes["weights"] = random.array([count], low=0.5, high=3).tolist()
    tokens = random.choice(alphabet, [*random.shape(0, 1), random.between(1, 12)])
    return model_trial(*one_node(operator, [tokens], attributes=attributes))
