"""Starting runs, stopping them, and the ways past a failed one."""

from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from apps.api.errors import Refusal
from apps.api.fields import Choice, Reference, Seconds, Text, shape
from apps.api.flow_service import FlowEndpoint, Stamp, flag, stamp
from apps.api.flow_settings import DeltaColumn
from apps.api.flows import published
from apps.api.operations import operation
from apps.api.wire import Json
from apps.dataflows import lifecycle, remedies, replays, runs
from apps.dataflows.assembly import filed_under
from apps.dataflows.models import Run
from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission

# How far a client's clock may be ahead.
_SLACK = timedelta(minutes=5)

RunParams = shape(
    "RunParams",
    {
        **{name: Seconds(required=False) for name in ("windowStartTime", "windowEndTime")},
        "startTime": Seconds(required=False, help_text="It cannot be in the future."),
        "deltaColumn": DeltaColumn(required=False, help_text="It must be the flow's own."),
    },
)
NewRun = shape(
    "NewRun", {"flowId": Reference(lambda _: published()), "params": RunParams(required=False)}
)


def _trigger_again(run: Run, *, actor: Actor) -> Run:
    if not run.has_ended:
        raise Refusal(409, "This run has not ended yet.")
    if run.status != Run.Status.SUCCESS:
        return runs.retry_run(run, actor=actor)
    if run.is_replay:
        return replays.replay_run(run, actor=actor)
    window: Json = {"asked_from": run.asked_from, "asked_until": run.asked_until}
    return runs.start_run(run.dataflow, paths=run.paths, actor=actor, **window)


# Each one's service, and the body's fields that it takes after the run.
_ACTIONS: dict[str, tuple[Callable[..., Run | None], tuple[str, ...]]] = {
    "re_trigger": (_trigger_again, ()),
    "cancel": (lifecycle.cancel_run, ()),
    "accept": (runs.accept_run, ()),
    "confirm_empty": (runs.confirm_empty, ()),
    "replay": (replays.replay_run, ()),
    "set_aside": (runs.set_aside, ("path",)),
    "add_column": (remedies.add_column, ("column",)),
    "ignore_column": (remedies.ignore_column, ("column",)),
    "accept_rename": (remedies.accept_rename, ("column", "newName")),
    "make_optional": (remedies.make_optional, ("column",)),
    "widen_field": (remedies.widen_field, ("field",)),
}
ActionQuery = shape("RunActionQuery", {"op": Choice(_ACTIONS)})
ActionBody = shape(
    "RunActionBody",
    {
        **{name: Text(required=False) for name in ("path", "column", "newName", "field")},
        "hashed": flag(help_text="For add_column: store only the column's hash."),
    },
)


class RunStamp(Stamp):
    items: list[Stamp]


def _stamped(run: Run) -> RunStamp:
    own = stamp(run)
    return {**own, "items": [own]}


def start(body: Json, actor: Actor) -> RunStamp:
    dataflow, params = body["flowId"], body.get("params", {})
    if "startTime" in params and params["startTime"] > timezone.now() + _SLACK:
        raise Refusal(
            400, "params.startTime: A run starts now. For later, set the flow's schedule."
        )
    if "deltaColumn" in params and params["deltaColumn"]["name"] != dataflow.delta_column:
        raise Refusal(400, "params.deltaColumn: A run uses its flow's own delta column.")
    first, last = params.get("windowStartTime"), params.get("windowEndTime")
    with filed_under("params" if first or last else "flowId"):
        return _stamped(runs.start_run(dataflow, asked_from=first, asked_until=last, actor=actor))


class RunAction(FlowEndpoint):
    @operation("Act on a run", Permission.MANAGE_SOURCES, ActionBody, ActionQuery, atomic=False)
    def post(self, run: str) -> RunStamp:
        """It gives the run that follows, or this one if none does."""
        row, op = Run.objects.get(public_id=run), self.query["op"]
        service, names = _ACTIONS[op]
        for name in names:
            if name not in self.body:
                raise Refusal(400, f"{name}: This field is required for {op}.")
        options = {"hashed": self.body.get("hashed", False)} if op == "add_column" else {}
        with filed_under(" or ".join(names) or "op"):
            following = service(row, *map(self.body.get, names), actor=self.actor, **options)
        return _stamped(following or row)
