"""Connects the rules to what happens to dataflows and their runs."""

from datetime import datetime

from apps.alerts import cleanup  # noqa: F401 (it listens for changes of access)
from apps.alerts.channels import PERSONAL
from apps.alerts.courier import wake_courier_if_due
from apps.alerts.incidents import Alarms
from apps.alerts.models import Subscription
from apps.alerts.rules import FOR_UPLOADS, PROBLEMS, Rule
from apps.alerts.run_rules import judge_end, judge_start
from apps.dataflows.execution import run_ended, run_started
from apps.dataflows.lifecycle import dataflow_enabled, dataflow_given_up
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.services import dataflow_created
from apps.jobs.tick import ticked
from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from apps.streams.landing import stream_resumed, stream_stalled
from apps.streams.models import Stream

run_started.listen(judge_start)
run_ended.listen(judge_end)


@dataflow_created.listen
def subscribe_creator(dataflow: Dataflow) -> None:
    creator = dataflow.created_by
    # One who would be sent nothing must not count as its subscriber.
    if creator and Actor(creator).may(Permission.VIEW_ALERTS, dataflow.sandbox):
        Subscription.objects.bulk_create(
            Subscription(
                sandbox=dataflow.sandbox,
                dataflow=dataflow,
                rule=rule,
                user=creator,
                channel=channel,
            )
            for rule in (FOR_UPLOADS if dataflow.selection.is_upload else PROBLEMS)
            for channel in PERSONAL
        )


@dataflow_given_up.listen
def announce_disabling(run: Run) -> None:
    summary = f"{run.dataflow.disabled_reason} Mend the cause, then enable it again. {run.cause}"
    Alarms(run.sandbox, run.dataflow).report(Rule.DISABLED, summary, run)


@dataflow_enabled.listen
def close_disabling(dataflow: Dataflow) -> None:
    Alarms(dataflow.sandbox, dataflow).resolve(Rule.DISABLED)


@stream_stalled.listen
def report_stall(stream: Stream) -> None:
    summary = f"Its messages cannot land. Those that were accepted are kept. {stream.problem}"
    Alarms(stream.sandbox, stream.dataflow).report(Rule.FAILURE, summary)


@stream_resumed.listen
def resolve_stall(stream: Stream) -> None:
    Alarms(stream.sandbox, stream.dataflow).resolve(Rule.FAILURE, "Its messages are landing again.")


@ticked.listen
def retry_messages(now: datetime) -> None:
    wake_courier_if_due()
