from tests.routes.api import Call

DATASET = "timeseries.ingestion.dataset."


def table(world):
    return {"query": {"metric": DATASET + "size", "id": world.dataset.public_id}}


def report(world):
    filters = [{"name": "dataSetId", "value": world.dataset.public_id, "groupBy": True}]
    metric = {"name": DATASET + "recordsuccess.count", "filters": filters, "aggregator": "sum"}
    span = {"start": "2020-01-01T00:00:00Z", "end": "2060-01-01T00:00:00Z", "granularity": "month"}
    return {"body": span | {"metrics": [metric]}}


CALLS = [Call("metrics", "get", table), Call("metrics", "post", report, viewer=True)]
