from apps.dataflows.execution import run_ended
from apps.dataflows.lifecycle import disable_if_hopeless
from apps.dataflows.schedules import start_due_runs
from apps.jobs.tick import ticked

ticked.listen(start_due_runs)
run_ended.listen(disable_if_hopeless)
