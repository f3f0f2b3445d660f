from dataclasses import asdict

from django.core.exceptions import ValidationError

from apps.dataflows.lifecycle import Deletion, dataflow_deleting
from apps.dataflows.models import Dataflow
from apps.dataflows.services import dataflow_created
from apps.jobs.services import cancel
from apps.streams.landing import drop_empty_batch
from apps.streams.models import Stream
from forebay.engine.formats.base import Format


@dataflow_created.listen
def open_stream(dataflow: Dataflow) -> None:
    selection = dataflow.selection
    if not selection.is_stream:
        return
    Stream.objects.create(sandbox=dataflow.sandbox, dataflow=dataflow)
    dataflow.allows_warnings = True
    dataflow.save(update_fields=["allows_warnings"])
    if selection.format.kind != "json":
        selection.format_settings = asdict(Format("json"))
        selection.save()


@dataflow_deleting.listen
def guard_spool(deletion: Deletion) -> None:
    # Locked, so that the door acknowledges nothing more.
    stream = Stream.objects.select_for_update().filter(dataflow=deletion.dataflow).first()
    if not stream:
        return
    if waiting := stream.spooled_messages:
        if not deletion.drops_messages:
            raise ValidationError(
                f"Messages that this dataflow acknowledged have not landed yet ({waiting:,}). "
                "Let it run until they have, or confirm that they may be dropped.",
                code="spooled_messages",
            )
        deletion.losses.append(f"Dropped {waiting:,} waiting messages")
    if stream.job_id:
        cancel(stream.job_id)
    drop_empty_batch(stream)
