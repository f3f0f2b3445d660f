from apps.datasets.batch_files import files_of
from tests.factories import make_dataset, operator
from tests.routes.api import Call, by_id
from tests.uploads import upload


def extend(world):
    [world.file] = files_of(world.batch, actor=operator())
    world.refused = upload(make_dataset(world.sandbox), b"id,emailHash\nm1,\n")


def at(path, kind="batch"):
    return lambda world: by_id(batch=kind)(world) | {"query": {"path": path}}


def content(world):
    return by_id(file="file")(world) | {"query": {"path": world.file.name}}


CALLS = [
    Call("batch-meta", "get", at("row_errors")),
    Call("batch-meta", "get", at("row_error_samples.json")),
    Call("batch-files", "get", by_id(batch="batch")),
    Call("file-content", "get", by_id(file="file")),
    Call("file-content", "get", content),
    Call("batch-failed", "get", by_id(batch="refused")),
    Call("batch-failed", "get", at("file-0", "refused"), viewer=False),
    Call("dataset-preview", "get", by_id(dataset="dataset")),
]
