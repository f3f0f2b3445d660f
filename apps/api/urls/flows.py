"""Flow Service."""

from apps.api import flows, runs
from apps.api.routing import route

BASE = "/data/foundation/flowservice"

urlpatterns = [
    route("flows", BASE + "/flows", flows.Flows),
    route("flow", BASE + "/flows/{dataflow}", flows.OneFlow),
    route("runs", BASE + "/runs", runs.Runs),
    route("run", BASE + "/runs/{run}", runs.OneRun),
]
