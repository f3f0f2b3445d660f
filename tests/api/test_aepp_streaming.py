from tests.servers import wait_for

SET_UP = """
from apps.orgs.actors import inside
from apps.orgs.models import Sandbox
from tests.streams.sending import Inlet
sandbox = Sandbox.objects.get(name=%r)
with inside(sandbox):
    inlet = Inlet(sandbox, is_open=False, data_type="xdm")
print(inlet.id, inlet.flow.public_id)
"""


def message(number, **fields):
    return {"body": {"xdmEntity": {"id": f"m{number}", "email": "a@shop.example"} | fields}}


def test_streamed_messages_are_counted_in_a_run(aep, server, pytestconfig):
    script = f"import sys; sys.path.append({str(pytestconfig.rootpath)!r})" + SET_UP % aep.sandbox
    inlet, flow = server.run("shell", "--no-imports", "-c", script).stdout.split()
    ingestion = aep.service("ingestion.DataIngestion")

    single = ingestion.streamMessage(inlet, message(1), flowId=flow)
    invalid = ingestion.streamMessage(inlet, message(2, tier="tin"), syncValidation=True)
    batch = ingestion.streamMessages(inlet, [message(3), message(4, tier="tin"), {}])

    assert (single["inletId"], invalid["status"]) == (inlet, 400)
    assert [each.get("statusCode") for each in batch["responses"]] == [None, None, 400]

    def counts():
        runs = aep.request("GET", "/data/foundation/flowservice/runs").json()["items"]
        summaries = [run["metrics"]["recordSummary"] for run in runs]
        return [sum(s.get(f"{n}RecordCount", 0) for s in summaries) for n in ("output", "failed")]

    wait_for(lambda: counts() == [2, 1], seconds=30)
