"""How many rows a run of a dataflow usually brings."""

from datetime import timedelta

from django.db.models import Q

from apps.dataflows.models import Run

_WEEK, _WEEKS = timedelta(weeks=1), 6
# How far from the same time of the week a run is still alike. Clocks change by an hour.
_ALIKE = timedelta(minutes=90)
_LEAST_WEEKS, _LEAST_RUNS, _MOST_RUNS = 3, 7, 700
_ORDINARY = {
    "is_replay": False,
    "is_resync": False,
    "is_reconciliation": False,
    "asked_from": None,
    "asked_until": None,
    "retry_of": None,
}


def usual_range(run: Run) -> tuple[int, int] | None:
    """The fewest and most rows of runs like this one. None if there is too little to go by."""
    is_ordinary = all(getattr(run, name) == value for name, value in _ORDINARY.items())
    if not is_ordinary or not run.received or run.dataflow.selection.is_upload:
        return None
    at = run.created_at
    loads = run.dataflow.runs.filter(ingested__gt=0, created_at__lt=at, **_ORDINARY)
    history = loads.order_by("-created_at").values_list("created_at", "received")

    slots = Q()
    for weeks in range(1, _WEEKS + 1):
        slots |= Q(created_at__range=(at - weeks * _WEEK - _ALIKE, at - weeks * _WEEK + _ALIKE))
    alike = list(history.filter(slots))
    if len({round((at - then) / _WEEK) for then, _ in alike}) >= _LEAST_WEEKS:
        return _span([rows for _, rows in alike])

    # The oldest is left out: it may be the first load, which took all that there was.
    recent = list(history[:_MOST_RUNS])[:-1]
    # A first Saturday cannot be judged by weekdays.
    if len(recent) < _LEAST_RUNS or at.weekday() not in {then.weekday() for then, _ in recent}:
        return None
    # No extreme is dropped here, since it may be all that there is of a weekend or a night.
    return min(rows for _, rows in recent), max(rows for _, rows in recent)


def _span(counts: list[int]) -> tuple[int, int]:
    """Without the outer fifths, so that one odd week does not hide the next."""
    ordered, odd = sorted(counts), len(counts) // 5
    return ordered[odd], ordered[-1 - odd]
