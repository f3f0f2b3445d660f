"""Judges a run as it starts and ends."""

from decimal import Decimal

from apps.alerts.incidents import Alarms
from apps.alerts.rules import Rule
from apps.alerts.volume import usual_range
from apps.dataflows.models import Run
from apps.datasets.verdict import is_over_threshold, percent

_CHANGES_NAMED = 20
# A difference smaller than this many rows is never unusual.
_FEW_ROWS = 100


def judge_start(run: Run) -> None:
    if not run.is_replay and not run.is_stream:
        Alarms(run.sandbox, run.dataflow).report(Rule.START, "A run has started.", run)


def judge_end(run: Run) -> None:
    if run.is_replay:
        return  # Someone is watching it, and it says nothing of whether the source is healthy.
    alarms = Alarms(run.sandbox, run.dataflow)
    if run.status == Run.Status.CANCELLED:
        alarms.resolve(Rule.DELAY, "The run was cancelled.", run)
        return
    is_catching_up = bool(alarms.open.keys() & {Rule.FAILURE, Rule.NO_DATA, Rule.DELAY})
    if run.status == Run.Status.FAILED:
        alarms.report(Rule.FAILURE, run.cause, run)
        alarms.resolve(Rule.DELAY, "The run has ended, but it failed.", run, spare=set(alarms.sent))
        _judge_rates(alarms, run)
        _judge_columns(alarms, run)
        return
    if not run.is_stream:  # An hour closes whether or not its stream can still land.
        alarms.resolve(Rule.FAILURE, "A later run ended well.", run)
    alarms.resolve(Rule.DELAY, "The run has ended well.", run)
    if run.received:
        alarms.resolve(Rule.NO_DATA, "Data is arriving again.", run)
    _judge_rates(alarms, run)
    if not is_catching_up:
        _judge_volume(alarms, run)
    _judge_columns(alarms, run)
    news = Rule.STREAM_COMPLETED if run.is_stream else Rule.SUCCESS
    summary = f"{run.ingested:,} of {run.received:,} rows were ingested."
    alarms.report(
        news, summary if run.received else "Nothing was new.", run, spare=set(alarms.sent)
    )


def judge_open_hour(alarms: Alarms, run: Run) -> None:
    """A stream's rows may be failing long before its hour closes."""
    _judge_rates(alarms, run, may_resolve=False)


def _judge_rates(alarms: Alarms, run: Run, *, may_resolve: bool = True) -> None:
    limit = alarms.tuning.limit(run.dataflow_id, Rule.ERROR_RATE) or Decimal(0)
    if is_over_threshold(run, limit):
        # A failure says as much, so its rate is an incident only for those who do not hear of it.
        is_said = run.status == Run.Status.FAILED and Rule.FAILURE in alarms.open
        others = alarms.audience(Rule.ERROR_RATE).keys() - alarms.audience(Rule.FAILURE).keys()
        if others or not is_said:
            alarms.report(Rule.ERROR_RATE, _share(run.rejected, run, "were bad", limit), run)
    elif run.ingested and may_resolve:
        alarms.resolve(Rule.ERROR_RATE, f"A later run was within {percent(limit)}.", run)
    if not run.ingested:
        return
    limit = alarms.tuning.limit(run.dataflow_id, Rule.WARNING_RATE) or Decimal(0)
    if run.warnings * 100 > limit * run.judged:
        alarms.report(Rule.WARNING_RATE, _share(run.warnings, run, "had warnings", limit), run)
    elif may_resolve:
        alarms.resolve(Rule.WARNING_RATE, f"A later run was within {percent(limit)}.", run)


def _share(rows: int, run: Run, verb: str, limit: Decimal) -> str:
    share = percent(100 * rows / max(run.judged, 1))
    return (
        f"{rows:,} of {run.judged:,} rows ({share}) {verb}, "
        f"above the alert threshold of {percent(limit)}."
    )


def _judge_volume(alarms: Alarms, run: Run) -> None:
    if not alarms.tuning.is_on(run.dataflow_id, Rule.VOLUME) or not (usual := usual_range(run)):
        return
    factor, (low, high) = alarms.tuning.limit(run.dataflow_id, Rule.VOLUME) or 1, usual
    is_low = run.received * factor < low and low - run.received >= _FEW_ROWS
    is_high = run.received > high * factor and run.received - high >= _FEW_ROWS
    if is_low or is_high:
        span = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        summary = (
            f"{run.received:,} rows came, far {'fewer' if is_low else 'more'} than "
            f"this dataflow's usual {span}."
        )
        alarms.report(Rule.VOLUME, summary, run)
    else:
        alarms.resolve(Rule.VOLUME, "The number of rows is in its usual range.", run)


def _judge_columns(alarms: Alarms, run: Run) -> None:
    """Announces each change once, even if it comes and goes from one file to the next."""
    rule = Rule.SCHEMA_CHANGE
    if not (seen := _changes(run)):
        if run.ingested:
            alarms.resolve(rule)
        return
    earlier = run.dataflow.incidents.filter(rule=rule)
    announced = {change for each in earlier.values_list("changes", flat=True) for change in each}
    if not (fresh := [change for change in seen if change not in announced]):
        return
    more = len(fresh) - _CHANGES_NAMED
    rest = f", and {more:,} more changes" if more > 0 else ""
    summary = f"In the source, {', '.join(fresh[:_CHANGES_NAMED])}{rest}."
    alarms.resolve(rule)
    # It may be why the run went wrong, so it joins that message and does not follow it.
    joined = alarms.add_to_sent(rule, summary)
    alarms.report(rule, summary, run, spare=joined)
    earlier.filter(resolved_at=None).update(changes=fresh)


def _changes(run: Run) -> list[str]:
    changes = [
        *(f'the column "{name}" is new' for name in (*run.new_columns, *run.added_columns)),
        *(f'the column "{name}" is missing' for name in run.vanished_columns),
        *(f'many values no longer fit the field "{name}"' for name in run.retyped_fields),
    ]
    loads = run.dataflow.runs.filter(ingested__gt=0).exclude(pk=run.pk)
    # Before the first load, there is nothing for the source to have changed from.
    return changes if changes and loads.exists() else []
