from apps.datasets.uploads.files import put_part, start_file
from tests.factories import make_dataset, operator
from tests.routes.api import Call
from tests.uploads import open_upload, upload

CSV = b"id,emailHash,points\nm1,ab,1\nm2,cd,lots\n"


def extend(world):
    world.upload_dataset = dataset = make_dataset(world.sandbox)
    world.landed = upload(dataset, CSV, threshold=50)
    world.ready, world.loading = open_upload(dataset, CSV), open_upload(dataset)
    start_file(world.loading, "large.csv", actor=operator())
    put_part(world.loading, "large.csv", range(len(CSV)), None, [CSV], actor=operator())


def new(world):
    mapper = [f"mapping-set-id:{world.dataflow.mapping.mapping.public_id}"]
    body = {
        "datasetId": world.upload_dataset.public_id,
        "inputFormat": {"format": "csv", "delimiter": ";", "charset": "utf-8", "header": True},
        "partialIngestionPercent": 5,
        "tags": {"aep_sip_mapper": mapper},
        "replay": {"predecessors": [world.landed.public_id], "reason": "replace"},
    }
    return {"body": body}


def act(batch, action):
    return lambda world: {
        "path": {"batch": getattr(world, batch).public_id},
        "query": {"action": action},
    }


def inside(batch, path=None, **request):
    def ask(world):
        ids = {"batch": getattr(world, batch).public_id, "dataset": world.upload_dataset.public_id}
        return {"path": ids | ({"path": path} if path else {}), **request}

    return ask


PART = {"body": CSV[:4], "headers": {"Content-Range": f"bytes 0-3/{len(CSV)}"}}
CALLS = [
    Call("new-batch", "post", new),
    *(Call("batch-action", "post", act("ready", each)) for each in ("COMPLETE", "FAIL")),
    *(Call("batch-action", "post", act("landed", each)) for each in ("REVERT", "REPLAY")),
    Call("batch-upload", "put", inside("loading", "a/b.csv", body=CSV)),
    Call("batch-upload", "patch", inside("loading", "large.csv", **PART)),
    Call("batch-upload", "post", inside("loading", "large.csv", query={"action": "COMPLETE"})),
    Call("batch-preview", "get", inside("ready", query={"nrow": 1}), viewer=False),
]
