"""Seeded property tests for the samplers, masks, cache and the readers of notebooks and vectors."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from course_tools.grading.notebook_grader import MALFORMED_REPLY_ERRORS
from course_tools.grading.serialization import deserialize_value, serialize_value
from course_utils import load_vectors
from course_utils.checks import Draw, with_weights
from course_utils.checks.compare import values_match
from course_utils.checks.notebook_file import parse_notebook
from course_utils.errors import CourseError
from course_utils.parts import (
    GroupedQueryAttention,
    KVCache,
    MultiHeadAttention,
    attention,
    causal_mask,
    make_causal_mask_with_past,
    padding_mask,
    softmax,
)
from course_utils.sampling import apply_temperature, top_k, top_p

LOGITS = st.lists(st.integers(-80, 80), min_size=1, max_size=30).map(
    lambda row: torch.tensor(row, dtype=torch.float64) / 8  # Coarse values make ties likely.
)
SEEDS = st.integers(0, 1000)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5)
    | st.sampled_from(["tensor", "array", "dict", "list", "bytes", "float32", "code"]),
    lambda inner: st.lists(inner, max_size=3)
    | st.dictionaries(st.sampled_from(["cells", "cell_type", "source", "metadata"]), inner),
)  # fmt: skip


@given(LOGITS, st.floats(0.01, 0.99))
def test_top_p_keeps_the_smallest_top_set_that_reaches_p(logits, p):
    probabilities, kept = softmax(logits), top_p(logits, p).isfinite()
    assert (
        probabilities[kept].sum()
        >= p - 1e-9
        > probabilities[kept].sum() - probabilities[kept].min() - 2e-9
    )
    assert kept.all() or logits[kept].min() >= logits[~kept].max()


@given(LOGITS, st.integers(1, 40))
def test_top_k_masks_tokens_with_at_least_k_larger_logits(logits, k):
    larger_count = (logits[None, :] > logits[:, None]).sum(dim=1)
    assert top_k(logits, k).equal(logits.masked_fill(larger_count >= k, -torch.inf))


@given(LOGITS, st.floats(0, 10), st.floats(0, 10))
def test_lower_temperature_never_reduces_the_argmax_probability(logits, first, second):
    low_temperature, high_temperature = (
        softmax(apply_temperature(logits, t)) for t in sorted([first, second])
    )
    assert low_temperature[logits.argmax()] >= high_temperature[logits.argmax()] - 1e-12


@given(st.lists(st.booleans(), min_size=1, max_size=9), SEEDS)
def test_masked_attention_equals_attention_over_unmasked_keys(is_token, seed):
    mask = torch.tensor([is_token]).long()
    queries, keys, values = Draw(seed).normal(3, 1, 1, len(is_token), 4)
    outputs, _ = attention(queries, keys, values, causal_mask(len(is_token)) + padding_mask(mask))
    assert outputs.isfinite().all()
    for index in mask[0].nonzero()[:, 0].tolist():
        key_indices = [key for key in range(index + 1) if is_token[key]]
        expected, _ = attention(
            queries[:, :, [index]], keys[:, :, key_indices], values[:, :, key_indices]
        )
        torch.testing.assert_close(outputs[:, :, [index]], expected)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.booleans(), SEEDS)
def test_kv_cache_matches_a_full_forward_pass_for_any_chunking(chunk_lengths, is_grouped, seed):
    layer = GroupedQueryAttention(12, 6, 2, 4) if is_grouped else MultiHeadAttention(12, 3)
    layer, x, cache = with_weights(layer), Draw(seed).normal(2, sum(chunk_lengths), 12), KVCache()
    outputs = [
        layer(chunk, bias=make_causal_mask_with_past(cache.length, chunk[..., 0]), cache=cache)
        for chunk in x.split(chunk_lengths, dim=1)
    ]
    expected = layer(x, bias=causal_mask(sum(chunk_lengths)))
    torch.testing.assert_close(torch.cat(outputs, dim=1), expected, atol=1e-4, rtol=1e-4)
    assert cache.length == sum(chunk_lengths)


@given(
    st.lists(st.text(st.characters(categories=["L"]), min_size=1), min_size=2, unique=True),
    st.integers(2, 5),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_word_vectors_round_trip_through_a_text_file(
    tmp_path_factory, words, width, line_ending, has_header
):
    table = Draw(0).normal(len(words), width)
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, table.tolist())]
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    path.write_bytes(line_ending.join([f"{len(words)} {width}"] * has_header + lines).encode())
    vectors = load_vectors(path)
    assert list(vectors.words) == words
    assert torch.stack([vectors[word] for word in words]).equal(table)


@given(JSON, JSON)
def test_parse_notebook_accepts_json_or_raises_course_error(cells, metadata):
    try:
        notebook = parse_notebook(
            "submission", json.dumps({"cells": cells, "metadata": metadata}).encode()
        )
    except CourseError as error:
        assert "submission" in str(error)
    else:
        assert all(isinstance(cell, str) for cell in notebook.code)


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text() | st.binary() | LOGITS,
        lambda inner: (
            st.lists(inner) | st.tuples(inner) | st.dictionaries(st.tuples(st.binary()), inner)
        ),
        max_leaves=8,
    )
)
def test_values_round_trip_through_serialization(value):
    assert values_match(
        value, deserialize_value(json.loads(json.dumps(serialize_value(value)))), tolerance=0
    )


@pytest.mark.parametrize(
    "payload",
    [
        ["array", ["object", [1], ["bytes", "AAAAAAAAAAA="]]],
        ["array", ["float32", [10**9, 0], ["bytes", ""]]],
        ["array", ["float32", [10**9], ["bytes", ""]]],
        ["tensor", "text"],
        ["eval", []],
        json.loads('["list", [' * 50 + "]]" * 50),
    ],
)
def test_deserialize_value_rejects_a_malformed_payload(payload):
    with pytest.raises(MALFORMED_REPLY_ERRORS):
        deserialize_value(payload)
