"""Carries out a run that replays failed rows."""

from collections.abc import Mapping

from django.db import transaction
from django.db.models import QuerySet

from apps.dataflows import execution, increments
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.plans import plan_of
from apps.datasets.models import Batch, DataFile, Dataset
from apps.datasets.replays import open_files, open_replay, replaying
from apps.datasets.verdict import account_for
from apps.jobs.lease import Lease
from apps.sources.uploads import as_input, discard_uploads
from forebay.engine.corrections import Corrections, read_corrections
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.plan import total


def open_files_of(*dataflows: Dataflow) -> QuerySet[DataFile]:
    # Reached from the dataset, or the database would look at every file of the sandbox.
    near = Dataset.objects.filter(targets__dataflows__in=dataflows).values("quarantine__files")
    return open_files().filter(pk__in=near, batch__run_link__run__dataflow__in=dataflows)


def origins(run: Run, corrections: Mapping[str, Corrections] | None) -> list[Batch]:
    """The batches whose rows a replay takes."""
    batches = Batch.objects.filter(run_link__run__dataflow=run.dataflow).order_by("pk")
    if corrections is not None:
        named = batches.filter(public_id__in=list(corrections), replays=None)
        if named.count() < len(corrections):
            raise DefinitionError("Some of these rows did not fail in this dataflow.")
        if named.filter(status=Batch.Status.FAILED).exists():
            raise DefinitionError(
                "These rows are of a run that failed and stored nothing. Correct its source and "
                "retry it, or accept it with its errors and correct the new run's rows."
            )
        return list(named)
    batches = batches.filter(pk__in=open_files_of(run.dataflow).values("batch"))
    return list(batches.filter(pk__in=run.replayed_batches) if run.replayed_batches else batches)


def replay_rows(run: Run, lease: Lease) -> None:
    if run.is_correction and not run.corrections:
        raise LoadError(Code.SOURCE, "The corrected file is no longer kept. Upload it again.")
    try:
        corrections = read_corrections(as_input(run.corrections)) if run.corrections else None
        plan = plan_of(run.dataflow)
        with transaction.atomic():
            lease.hold()
            batches = [open_replay(origin, plan) for origin in origins(run, corrections)]
            for batch in batches:
                execution.attach(run, batch)
        if not batches:
            execution.end_with_nothing(run, lease)
            return
        progress, order = execution.run_reporter(run, lease), increments.order_of(run.dataflow)
        with replaying(batches, corrections, lease, progress, order) as outcomes:
            outcome = total(outcomes)
            account_for(run, outcome, batches[0].error_threshold, diagnostics=True)
            for name in ("inserted", "updated", "output_files", "output_bytes"):
                setattr(run, name, sum(getattr(batch, name) for batch in batches))
            execution.end(run, Run.Status.SUCCESS)
    except DefinitionError as error:
        raise LoadError(Code.MAPPING, str(error)) from error
    discard_uploads([run.corrections] if run.corrections else [])
