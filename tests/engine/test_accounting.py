"""Every row read is loaded, rejected or skipped, wherever the blocks end."""

from hypothesis import given, settings
from hypothesis import strategies as st

from forebay.engine.formats.base import POSITION, Format
from forebay.engine.pipeline import Pipeline
from forebay.engine.plan import Plan
from tests.engine.loading import INTEGER, TEXT, as_input, calculated, obj, rule

SCHEMA = obj("id", id=TEXT, n=INTEGER, half=INTEGER)
MAPPING = [rule("id", "id"), rule("n", "n"), calculated("n / 2", "half")]
ROWS = st.lists(
    st.tuples(st.sampled_from(["keep", "drop", None]), st.sampled_from([2, 3, "x", None, [1]])),
    min_size=1,
    max_size=40,
)


def fate(id, n, as_json):
    # A row that does not parse cannot be filtered.
    if n == [1] and not as_json:
        return "rejected"
    if id == "drop":
        return "skipped"
    return "rejected" if id is None or n in ("x", [1]) else "accepted"


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(ROWS, st.integers(16, 400), st.booleans())
def test_each_row_has_exactly_one_fate(rows, piece_size, as_json):
    # In a delimited file, the array becomes a cell too many.
    lines = [f"{id or ''},{'1,1' if n == [1] else n or ''},.\n" for id, n in rows]
    content = [{"id": id, "n": n} for id, n in rows] if as_json else "".join(["id,n,end\n", *lines])
    kind, source = as_input(content)
    plan = Plan(SCHEMA, MAPPING, Format(kind), row_filter='id != "drop"', allows_warnings=True)
    pipeline = Pipeline(plan, {0: source}, piece_size=piece_size)

    found = sorted(
        (position, name)
        for verdict in pipeline.verdicts()
        for name in ("accepted", "rejected", "skipped")
        for position in getattr(verdict, name)[POSITION]
    )

    fates = [fate(*row, as_json) for row in rows]
    assert found == list(enumerate(fates, 1 if as_json else 2))
    outcome = pipeline.outcome
    assert outcome.received == len(rows)
    assert (outcome.rejected, outcome.skipped) == (fates.count("rejected"), fates.count("skipped"))
    no_half = (3, "x", [1]) if as_json else (3, "x")
    assert outcome.warned == sum(n in no_half and id != "drop" for id, n in rows)
