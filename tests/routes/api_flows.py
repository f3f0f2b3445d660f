from tests.routes.api import Call, by_id

CALLS = [
    Call("flows"),
    Call("flow", "get", by_id(dataflow="dataflow")),
    Call(
        "runs",
        "get",
        lambda world: {"query": {"property": f"flowId=={world.dataflow.public_id}"}},
        filters=("query.property",),
    ),
    Call("run", "get", by_id(run="run")),
]
