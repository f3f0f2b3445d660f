from tests.routes.api import Call


def meta(path):
    return lambda world: {"path": {"batch": world.batch.public_id}, "query": {"path": path}}


CALLS = [
    Call("batch-meta", "get", meta("row_errors")),
    Call("batch-meta", "get", meta("row_error_samples.json")),
]
