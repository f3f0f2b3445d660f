"""Flow Service."""

from apps.api import connections, explore, flow_actions, flows, run_actions, runs
from apps.api import flow_specs as specs
from apps.api import source_connections as sources
from apps.api import target_connections as targets
from apps.api.routing import route

BASE = "/data/foundation/flowservice"
CONNECTION, FLOW = BASE + "/connections/{account}", BASE + "/flows/{dataflow}"

urlpatterns = [
    route("connection-specs", BASE + "/connectionSpecs", specs.ConnectionSpecs),
    route("connection-spec", BASE + "/connectionSpecs/{spec}", specs.OneConnectionSpec),
    route("flow-specs", BASE + "/flowSpecs", specs.FlowSpecs),
    route("flow-spec", BASE + "/flowSpecs/{spec}", specs.OneFlowSpec),
    route("connections", BASE + "/connections", connections.Connections),
    route("connection", CONNECTION, connections.OneConnection),
    route("connection-test", CONNECTION + "/test", connections.ConnectionTest),
    route("connection-explore", CONNECTION + "/explore", explore.Explore),
    route("source-connections", BASE + "/sourceConnections", sources.SourceConnections),
    route(
        "source-connection", BASE + "/sourceConnections/{selection}", sources.OneSourceConnection
    ),
    route("target-connections", BASE + "/targetConnections", targets.TargetConnections),
    route("target-connection", BASE + "/targetConnections/{target}", targets.OneTargetConnection),
    route("flows", BASE + "/flows", flows.Flows),
    route("flow", FLOW, flows.OneFlow),
    route("flow-action", FLOW + "/action", flow_actions.FlowAction),
    route("flow-dry-run", FLOW + "/dryRun", flow_actions.FlowDryRun),
    route("flow-corrections", FLOW + "/corrections", flow_actions.Corrections),
    route("flow-files", FLOW + "/files", flow_actions.Files),
    route("flow-file-action", FLOW + "/files/action", flow_actions.FileAction),
    route("runs", BASE + "/runs", runs.Runs),
    route("run", BASE + "/runs/{run}", runs.OneRun),
    route("run-action", BASE + "/runs/{run}/action", run_actions.RunAction),
]
