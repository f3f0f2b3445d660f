from apps.api.flow_specs import FILES, LAKE, SOURCES
from apps.dataflows.models import Target
from apps.dataflows.origins import save_origin
from apps.dataflows.targets import save_target
from apps.datasets.diagnostics import failed_rows_csv
from apps.sources.accounts import create_account
from apps.sources.selections import select
from apps.sources.uploads import create_upload_selection
from tests.factories import dataflow_from, make_dataset, members_csv, operator
from tests.routes.api import Call, by_id

S3 = SOURCES["s3"].id
RENAME = {
    "headers": {"If-Match": "*"},
    "body": [{"op": "replace", "path": "/name", "value": "New"}],
}


def extend(world):
    actor, sandbox, account = operator(), world.sandbox, world.account
    world.folder = world.dataflow.selection.path
    values = world.s3.account | account.settings
    world.spare_account = create_account(sandbox, "s3", "Spare", values, actor=actor)
    world.origin = select(account, world.folder, actor=actor)
    save_origin(world.origin, actor=actor)
    world.spare_target = Target(sandbox=sandbox, dataset=make_dataset(sandbox))
    save_target(world.spare_target, actor=actor)
    uploads = create_upload_selection(sandbox, actor=actor)
    world.upload_flow = dataflow_from(uploads, dataset=world.spare_target.dataset)
    world.corrected = b"".join(failed_rows_csv([world.batch], actor=actor))


def on(kinds, **parts):
    return lambda world: (
        by_id(**kinds)(world)
        | {name: part(world) if callable(part) else part for name, part in parts.items()}
    )


def new_connection(world):
    params = {"s3AccessKey": "AKIATEST", "s3SecretKey": "secret", "serviceUrl": world.s3.url}
    auth = {"specName": "Access Key", "params": params}
    return {"name": "Bucket", "connectionSpec": {"id": S3}, "auth": auth}


def new_source(world):
    tier = [{"nodeType": "fieldLookup", "fieldName": "tier"}, {"nodeType": "literal", "value": "g"}]
    filters = {"value": {"nodeType": "fnApply", "fnName": "=", "params": tier}}
    return {
        "name": "Members",
        "baseConnectionId": world.account.public_id,
        "connectionSpec": {"id": S3},
        "data": {"format": "delimited", "properties": {"columnDelimiter": ","}},
        "params": {"path": world.folder, "type": "folder", "filters": filters},
    }


def new_target(world):
    return {"connectionSpec": {"id": LAKE}, "params": {"dataSetId": world.dataset.public_id}}


def new_flow(world):
    mapping = {"mappingId": world.dataflow.mapping.mapping.public_id, "mappingVersion": 0}
    return {
        "name": "Members",
        "flowSpec": {"id": FILES},
        "sourceConnectionIds": [world.origin.public_id],
        "targetConnectionIds": [world.spare_target.public_id],
        "transformations": [{"name": "Mapping", "params": mapping}],
        "scheduleParams": {"startTime": 4102444800, "frequency": "hour", "interval": 2},
        "options": {"partialIngestionPercent": 5},
    }


def blocker(world):
    return {"path": world.folder + "more.csv"}


def explored(world):
    return {"objectType": "file", "object": world.folder + "members.csv", "preview": "true"}


ACCOUNT, SOURCE, TARGET = (
    {"account": "account"},
    {"selection": "origin"},
    {"target": "spare_target"},
)
FLOW = {"dataflow": "dataflow"}

CALLS = [
    Call("connection-specs"),
    Call("connection-spec", "get", lambda world: {"path": {"spec": S3}}),
    Call("flow-specs"),
    Call("flow-spec", "get", lambda world: {"path": {"spec": FILES}}),
    Call("connections"),
    Call("connections", "post", on({}, body=new_connection)),
    Call("connection", "get", on(ACCOUNT)),
    Call("connection", "patch", on(ACCOUNT, **RENAME)),
    Call("connection", "delete", by_id(account="spare_account")),
    Call("connection-test", "get", on(ACCOUNT), viewer=False),
    Call("connection-explore", "get", on(ACCOUNT, query=explored), viewer=False),
    Call("source-connections"),
    Call("source-connections", "post", on({}, body=new_source)),
    Call("source-connection", "get", on(SOURCE)),
    Call("source-connection", "patch", on(SOURCE, **RENAME)),
    Call("source-connection", "delete", on(SOURCE)),
    Call("target-connections"),
    Call("target-connections", "post", on({}, body=new_target)),
    Call("target-connection", "get", on(TARGET)),
    Call("target-connection", "patch", on(TARGET, **RENAME)),
    Call("target-connection", "delete", on(TARGET)),
    Call("flows"),
    Call("flows", "post", on({}, body=new_flow)),
    Call("flow", "get", on(FLOW)),
    Call("flow", "patch", on(FLOW, **RENAME)),
    Call("flow", "delete", on(FLOW, query={"dropFailedRows": "true"})),
    Call("flow-action", "post", on(FLOW, query={"op": "disable"})),
    Call("flow-dry-run", "get", on(FLOW)),
    Call("flow-dry-run", "post", on(FLOW)),
    Call("flow-corrections", "post", on(FLOW, body=lambda world: world.corrected)),
    Call("flow-files", "get", on(FLOW)),
    Call(
        "flow-files",
        "post",
        on({"dataflow": "upload_flow"}, query={"name": "members.csv"}, body=members_csv(2)),
    ),
    Call("flow-file-action", "post", on(FLOW, query={"op": "set_aside"}, body=blocker)),
    Call(
        "runs",
        "get",
        lambda world: {"query": {"property": f"flowId=={world.dataflow.public_id}"}},
        filters=("query.property",),
    ),
    Call("runs", "post", on({}, body=lambda world: {"flowId": world.dataflow.public_id})),
    Call("run", "get", by_id(run="run")),
    Call("run-action", "post", on({"run": "failed_run"}, query={"op": "set_aside"}, body=blocker)),
]
