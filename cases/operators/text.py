"""Strings and n-grams."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, operator

from ._shared import BROADCASTS

SHAPES = {"rank2": "B C", "rank0": "", "rank1": "E"}


def _each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


@operator("StringConcat", lambda x, y: _each(str.__add__, x, y), shapes_of=BROADCASTS)
def string_concat(c: Context, shapes_of: tuple[str, str]) -> Call:
    return c.call(*map(c.tensor, shapes_of))


@string_concat.invalid("dims", "the operands' shapes must broadcast", shown_by="shape")
def concat_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), c.tensor("2 3" if broken else "2 4"))


def _normalized(
    x: np.ndarray, stopwords: Sequence[str] = (), is_case_sensitive: int = 0, case_change_action: str = "NONE", **_: Any
) -> np.ndarray:
    key: Any = str if is_case_sensitive else str.lower
    change: Any = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}[case_change_action]
    kept = [change(word) for word in x.flat if key(word) not in map(key, stopwords)]
    return np.array(kept or [""], object).reshape(*x.shape[:-1], -1)


WORDS = ("The", "the", "Cat", "and", "DOG", "AND")


@operator(
    "StringNormalizer",
    _normalized,
    stopwords={"two_stopwords": ["the", "AND"], "no_stopwords": None, "all_dropped": WORDS},
    sensitive={"sensitive": 1, "insensitive": None},
    action={"action_unset": None, "lower": "LOWER", "upper": "UPPER", "unchanged": "NONE"},
    shape={"rank1": "W", "rank2": "1 W"},
)
def string_normalizer(c: Context, stopwords: Any, sensitive: int | None, action: str | None, shape: str) -> Call:
    # The default locale depends on the host. Wherever letter case matters, "C" is one that every host has.
    locale = None if sensitive and action in (None, "NONE") else "C"
    c.require(shape == "W" or c.shapes != "rankonly")  # onnx's check wants to see the 1
    x = c.among(WORDS, shape)
    return c.call(x, stopwords=stopwords, is_case_sensitive=sensitive, case_change_action=action, locale=locale)


@string_normalizer.invalid("rows", "the input must be [C] or [1, C]", shown_by="node")
def normalizer_rows(c: Context, broken: bool) -> Call:
    return c.call(c.among(WORDS, "2 3" if broken else "1 3"), is_case_sensitive=1)


@string_normalizer.invalid("action", "the action must be LOWER, UPPER or NONE", shown_by="node")
def normalizer_action(c: Context, broken: bool) -> Call:
    return c.call(c.among(WORDS, "3"), is_case_sensitive=1, case_change_action="TITLE" if broken else "NONE")


@string_normalizer.invalid("input_rank", "the input must be [C] or [1, C]", shown_by="node")
def normalizer_input_rank(c: Context, broken: bool) -> Call:
    return c.call(c.among(WORDS, "1 1 3" if broken else "1 3"), is_case_sensitive=1)


def _split(x: np.ndarray, delimiter: str = "", maxsplit: int = -1) -> tuple[np.ndarray, np.ndarray]:
    parts = [text.split(delimiter or None, maxsplit) for text in x.flat]
    width = max(map(len, parts))
    padded = np.array([each + [""] * (width - len(each)) for each in parts], object)
    return padded.reshape(*x.shape, width), np.reshape([len(each) for each in parts], x.shape)


@operator(
    "StringSplit",
    _split,
    delimiter={"whitespace": None, "empty_delimiter": "", "comma": ",", "space": " ", "long": "::", "multibyte": "→"},
    maxsplit={"unlimited": None, "maxsplit0": 0, "maxsplit1": 1, "maxsplit9": 9},
    texts={
        "words": ("a|bc|d", "one", "Zürich|日本", "w|x|y|z"),
        "repeated": ("a||b", "a|||b|c", "one"),
        "at_ends": ("|a|b", "a|b|", "||a||"),
        "tabs": ("a\tb|c", "a\nb", "one"),
    },
    shape=SHAPES,
)
def string_split(c: Context, delimiter: str | None, maxsplit: int | None, texts: Sequence[str], shape: str) -> Call:
    # The spec does not say whether an unsplit suffix keeps its outer whitespace, nor how "" splits.
    c.require(delimiter or maxsplit not in (0, 1) or not texts[0].startswith("|"))
    x = c.among([text.replace("|", delimiter or " ") for text in texts], shape)
    return c.call(x, delimiter=delimiter, maxsplit=maxsplit, outputs=2)


PATTERNS = {
    "address": (r"[a-z]+@[a-z]+\.(com|org)", ("me@site.org", "me@site.orgs", " me@site.com", "a@b.com", "a@bxcom")),
    "alternatives": ("a|ab|abc", ("a", "ab", "abc", "abcd", "ba")),
    "counted": (r"\d{2,3}-\w*", ("12-", "123-a_1", "1-a", "1234-a", "12-a b")),
    "ignore_case": ("(?i)cat", ("cat", "CAT", "cAt", "cats")),
    "multibyte": ("Z.rich|..", ("Zürich", "日本", "ü", "Zuerich")),
    "newline": ("a.*$", ("a", "abc", "abc\n", "a\nb")),
    "ascii_classes": (r"\w+", ("abc", "Zürich", "日本", "a_1")),
    "matches_empty": ("a*", ("", "aaa", "b")),
}


@operator(
    "RegexFullMatch",
    lambda x, pattern: _each(lambda text: bool(re.fullmatch(pattern, text, re.ASCII)), x),  # RE2's classes are ASCII
    pattern=PATTERNS,
    shape={**SHAPES, "empty": "A 0"},
)
def regex_full_match(c: Context, pattern: tuple[str, Sequence[str]], shape: str) -> Call:
    return c.call(c.among(pattern[1], shape), pattern=pattern[0])


@regex_full_match.invalid("pattern", "the pattern must be valid RE2 syntax", shown_by="node")
def regex_syntax(c: Context, broken: bool) -> Call:
    return c.call(c.data(["a", "b"]), pattern="(a" if broken else "(a)")


def _tf_idf(
    x: np.ndarray,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: list[int],
    ngram_indexes: list[int],
    weights: Any = 1,
    **pools: list[Any],
) -> np.ndarray:
    (pool,) = pools.values()
    spans = enumerate(zip(ngram_counts, [*ngram_counts[1:], len(pool)], strict=True), start=1)
    grams = [tuple(pool[at : at + n]) for n, (start, stop) in spans for at in range(start, stop, n)]
    result = np.zeros((*x.shape[:-1], max(ngram_indexes) + 1))
    for row in np.ndindex(x.shape[:-1]):
        tokens = x[row].tolist()
        found = Counter(
            tuple(tokens[at : at + n * step : step])
            for n in range(min_gram_length, max_gram_length + 1)
            for step in range(1, 2 + max_skip_count * (n > 1))
            for at in range(len(tokens) - (n - 1) * step)
        )
        counts = np.array([found[gram] for gram in grams])
        result[row][ngram_indexes] = (np.minimum(counts, 1) if mode == "IDF" else counts) * np.array(weights)
    return result


def _n_grams(c: Context, shape: str, **attributes: Any) -> Call:
    """A pool of two unigrams, four bigrams and three trigrams. The input has one token that is not in it."""
    tokens: tuple[Any, ...] = ("cat", "Dog", "owl") if c.dtype == object else (7, -2, 30)
    pool = [tokens[int(digit)] for digit in "0 1  00 01 10 11  010 001 110".replace(" ", "")]
    attributes["pool_strings" if c.dtype == object else "pool_int64s"] = pool
    usual = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    x = c.among([*tokens[:2] * 3, tokens[2]], shape)
    return c.call(x, ngram_counts=[0, 2, 10], **{**usual, "ngram_indexes": list(range(9)), **attributes})


@operator(
    "TfIdfVectorizer",
    _tf_idf,
    mode={
        "tf": ("TF", False),
        "idf": ("IDF", True),
        "tfidf": ("TFIDF", True),
        "idf_unweighted": ("IDF", False),
        "tfidf_unweighted": ("TFIDF", False),
    },
    lengths={"grams1to2": (1, 2), "unigrams": (1, 1), "bigrams": (2, 2), "grams2to3": (2, 3)},
    skips={"adjacent": 0, "skip2": 2},
    indexes={"in_order": list(range(9)), "shuffled": [4, 0, 11, 2, 7, 1, 9, 3, 6]},
    shape={"batch": "A W", "rank1": "W", "one_token": "B 1"},
)
def tf_idf_vectorizer(
    c: Context, mode: tuple[str, bool], lengths: tuple[int, int], skips: int, indexes: list[int], shape: str
) -> Call:
    return _n_grams(
        c,
        shape,
        mode=mode[0],
        weights=[(3 + index) / 8 for index in range(9)] if mode[1] else None,
        min_gram_length=lengths[0],
        max_gram_length=lengths[1],
        max_skip_count=skips,
        ngram_indexes=indexes,
    )


@tf_idf_vectorizer.invalid("rank", "the input must have rank 1 or 2", shown_by="node")
def tf_idf_rank(c: Context, broken: bool) -> Call:
    return _n_grams(c, "2 3 4" if broken else "2 4")


@tf_idf_vectorizer.invalid("mode", "the mode must be TF, IDF or TFIDF", shown_by="node")
def tf_idf_mode(c: Context, broken: bool) -> Call:
    return _n_grams(c, "2 4", mode="BM25" if broken else "TF")


@tf_idf_vectorizer.invalid("negative_index", "ngram_indexes cannot be negative", shown_by="node")
def tf_idf_negative_index(c: Context, broken: bool) -> Call:
    return _n_grams(c, "2 4", ngram_indexes=[-1 if broken else 0, *range(1, 9)])
