from datetime import UTC, datetime

import pytest

from apps.monitoring.models import DailyCount, DatasetSize, HourlyCount
from apps.orgs.actors import inside
from apps.streams import counters
from apps.streams.inlets import create_inlet, inlet_id
from tests.api.uploading import Sender
from tests.factories import make_dataset, operator

METRICS = "/data/infrastructure/observability/insights/metrics"
OF_DATASET, OF_INLET = "timeseries.ingestion.dataset.", "timeseries.data.collection.inlet."
INGESTED = OF_DATASET + "recordsuccess.count"


@pytest.fixture
def api(prod):
    return Sender(prod)


def may(day, hour=0):
    return datetime(2021, 5, day, hour, tzinfo=UTC)


@pytest.fixture
def datasets(api):
    """The first took 10 and 14 rows on Sunday the 2nd and 5 the next day; the second 100."""
    with inside(api.sandbox):
        first, second = api.dataset, make_dataset(api.sandbox)
        arrivals = (first, may(2, 1), 10), (first, may(2, 9), 14), (first, may(3), 5)
        for dataset, at, rows in (*arrivals, (second, may(2, 1), 100)):
            own = {"sandbox": api.sandbox, "dataset": dataset}
            HourlyCount.objects.create(hour=at, ingested=rows, **own)
            DailyCount.objects.create(hour=at.replace(hour=0), ingested=rows, **own)
            DatasetSize.objects.create(hour=at, rows=rows, size=rows, **own)
    return first.public_id, second.public_id


def ask(api, granularity="day", start="2021-05-01T00:00:00Z", **metric):
    span = {"start": start, "end": "2021-05-05T00:00:00Z", "granularity": granularity}
    metric = {"name": INGESTED, "aggregator": "sum"} | metric
    return api.call("POST", METRICS, span | {"metrics": [metric]}).json()


def points(*args, **metric):
    return ask(*args, **metric)["metricResponses"][0]["datapoints"]


def test_table_counts_what_was_uploaded_newest_first(api):
    landed = api.load(b"id,points\na,1\nb,2\nc,x\n", partialIngestionPercent=50)
    api.load(b"id,points\nd,x\n")
    size = landed["metrics"]["outputByteSize"]
    expected = {"recordsuccess.count": 2, "recordfailed.count": 2, "batchsuccess.count": 1}
    expected |= {"batchfailed.count": 1, "dailysize": size, "size": size}
    expected = {OF_DATASET + name: value for name, value in expected.items()}

    reply = api.call("GET", METRICS, metric=list(expected), id=api.dataset.public_id).json()

    today, *earlier = reply["timeseries"]["items"]
    assert (reply["timeseries"]["granularity"], today["metrics"]) == ("DAY", expected)
    assert [item["metrics"] for item in earlier] == [dict.fromkeys(expected, 0)] * 29


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 124, 5, 0]),
        ({"start": "2021-05-02T09:30:00Z"}, [14, 5, 0]),
        ({"granularity": "WEEK"}, [124, 5]),
        ({"granularity": "month"}, [129]),
        ({"aggregator": "avg"}, [0, 62, 2.5, 0]),
        ({"aggregator": "min"}, [0, 24, 0, 0]),
        ({"aggregator": "max"}, [0, 100, 5, 0]),
        ({"downsample": "max"}, [0, 114, 5, 0]),
        ({"name": OF_DATASET + "size"}, [0, 114, 105, 105]),
        ({"name": OF_DATASET + "size", "start": "2021-05-04T00:00:00Z"}, [105]),
    ],
)
def test_report_fills_its_buckets(api, datasets, options, expected):
    [point] = points(api, **options)

    assert (point["groupBy"], list(point["dps"].values())) == ({}, expected)


def test_report_groups_by_dataset(api, datasets):
    filters = [{"name": "dataSetId", "value": "|".join(datasets), "groupBy": True}]

    assert points(api, "month", filters=filters) == [
        {"groupBy": {"dataSetId": dataset}, "dps": {"2021-05-01T00:00:00Z": rows}}
        for dataset, rows in zip(datasets, (29, 100), strict=True)
    ]


def test_inlets_are_counted_apart(api):
    with inside(api.sandbox):
        inlets = [create_inlet(api.sandbox, name, actor=operator()) for name in "ab"]
        for inlet, messages in zip(inlets, (3, 40), strict=True):
            counters.add(inlet, may(2, 5), {"messages": messages, "calls_failed": 1})
    names = [OF_INLET + "total.messages.received", OF_INLET + "failure"]
    query = {"metric": names, "dateRange": "2021-04-01T00:00:00Z/2021-06-01T00:00:00Z"}
    streaming = {"name": "connectionSpecId", "value": "bc7b00d6-623a-4dfc-9fdb-f1240aeadaeb"}

    table = api.call("GET", METRICS, id=inlet_id(inlets[0]), **query).json()["timeseries"]

    assert table["granularity"] == "MONTH"
    assert [list(item["metrics"].values()) for item in table["items"]] == [[3, 1], [0, 0]]
    [point] = points(api, "month", name=names[0], filters=[streaming])
    assert list(point["dps"].values()) == [43]


@pytest.mark.parametrize(
    "options",
    [
        {"name": "timeseries.nothing"},
        {"start": "2021-06-01T00:00:00Z"},
        {"start": "1990-01-01T00:00:00Z", "granularity": "hour"},
    ],
)
def test_bad_request_has_the_documented_code(api, options):
    assert ask(api, **options)["type"].endswith("/INSGHT-1000-400")
