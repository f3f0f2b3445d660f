from collections import Counter

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from forebay.engine.row_hashes import CONTENT, KEY, Tally, hash_of

rows = st.lists(st.tuples(st.sampled_from([0, 1, 2**64 - 1]), st.integers(0, 2)), max_size=12)


def frame(pairs):
    return pl.DataFrame(pairs, {KEY: pl.UInt64, CONTENT: pl.UInt64}, orient="row")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(known=rows, chunks=st.lists(rows, max_size=3))
def test_tally_lets_through_only_the_copies_beyond_those_known(known, chunks):
    tally, left = Tally(frame(known), CONTENT), Counter(known)

    for chunk in chunks:
        expected = []
        for row in chunk:
            left[row] -= 1
            expected.append(left[row] < 0)
        assert tally.has(frame(chunk)).to_list() == [row in known for row in chunk]
        assert tally.count_off(frame(chunk)).to_list() == expected


def test_hash_tells_null_from_empty_and_one_column_from_another():
    texts = pl.DataFrame({"a": ["x", "", None, "", "xy"], "b": ["", "x", "", None, ""]})

    assert hash_of(texts, ["a", "b"]).is_unique().all()
    assert hash_of(texts, ["b", "a"]).equals(hash_of(texts, ["a", "b"]))
