from apps.dataflows.execution import run_ended
from apps.dataflows.feeders import delete_targets, object_to_deletion
from apps.dataflows.lifecycle import disable_if_hopeless
from apps.dataflows.schedules import start_due_runs
from apps.datasets.deletion import dataset_deleting, deletion_proposed
from apps.jobs.tick import ticked

ticked.listen(start_due_runs)
run_ended.listen(disable_if_hopeless)
deletion_proposed.listen(object_to_deletion)
dataset_deleting.listen(delete_targets)
