"""From S3 to a run with failed rows, which are fixed and replayed; then a failure is emailed."""

import json
import re

from playwright.sync_api import expect

from tests.factories import members_csv
from tests.servers import wait_for


def set_up(reader, s3, bucket):
    page, keys = reader.page, {name: s3.account[name] for name in ("access_key", "secret_key")}
    reader.add_account("Amazon S3", name="Shop exports", bucket=bucket, endpoint=s3.url, **keys)
    expect(reader.label("Role ARN")).to_be_hidden()
    reader.press("Test and save")
    page.locator("summary", has_text="loyalty").click()
    reader.press("members.csv")
    expect(page.locator(".data-grid tbody tr")).to_have_count(100)
    reader.go_on("Data")

    reader.label("Partial ingestion").check()
    reader.label("Error threshold").fill("10")
    expect(reader.label("Run failed")).to_be_checked()
    reader.label("Your email").fill("steward@shop.example")
    reader.go_on("Details")

    expect(page.get_by_text("996 of 1,000 are whole numbers")).to_be_visible()
    reader.press("Use that type")
    reader.press("Hash this: email")
    expect(reader.label("Hash email")).to_be_checked()
    reader.go_on("Mapping")
    reader.label("Add its rows").check()
    reader.go_on("Schedule")

    reader.press("Dry run")
    expect(page.locator("#verdict")).to_contain_text("A run would succeed")
    lines = page.locator("#bad-rows tbody td:first-child")
    expect(lines).to_have_text(["998", "999", "1000", "1001"])
    reader.audit()
    reader.press("Finish and run")


def fix_the_mapping(reader):
    reader.press("Edit mapping")
    reader.label("Source for points").fill("")
    reader.label("Extra field 1", exact=True).fill("points")
    reader.page.get_by_text("Insert a function").click()
    reader.label("Search functions").fill("replacestr")
    reader.page.locator("[data-inserts='replacestr(']").click()
    reader.keys.type('points, " pts", ""')
    expect(reader.label("Value of extra field 1")).to_have_value('replacestr(points, " pts", "")')
    reader.press("Save")


def read_through_api(reader, forebay, home, run_id):
    made = forebay.run("client", "create", "Reporting", "--sandbox", home.split("/")[-2])
    assert made.returncode == 0, made.stderr
    client, request = json.loads(made.stdout), reader.page.request
    form = {name: client[name] for name in ("client_id", "client_secret")}
    form |= {"grant_type": "client_credentials", "scope": "openid"}
    token = request.post(f"{forebay.url}/ims/token/v3", form=form).json()["access_token"]
    headers = {
        "Authorization": f"Bearer {token}",
        "x-api-key": client["client_id"],
        "x-gw-ims-org-id": client["org_id"],
        "x-sandbox-name": client["sandbox"],
    }
    address = f"{forebay.url}/data/foundation/flowservice/runs/{run_id}"
    return request.get(address, headers=headers).json()["items"][0]


def test_failed_rows_are_replayed_and_a_failed_run_is_emailed(reader, home, site, s3, tmp_path):
    page, bucket, key = reader.page, s3.new_bucket(), "loyalty/members.csv"
    s3.put(bucket, key, members_csv(996, bad=4).replace(b"lots", b"12 pts", 3))
    reader.open(home)
    set_up(reader, s3, bucket)

    reader.expect_run("Success with errors", 1000, 996, 4)
    first_run = page.url
    expect(page.locator("#errors tbody td")).to_contain_text(["INGEST-1901-400", "4", "points"])
    expect(page.locator("#failed-rows .at-fault")).to_have_text(["12 pts"] * 3 + ["lots"])
    assert "member997@" not in page.content()
    failed = reader.download_rows("Download failed rows")
    assert [row["id"] for row in failed] == ["m997", "m998", "m999", "m1000"]
    [file] = reader.download_rows("Download manifest")
    assert (file["path"], file["received"]) == (f"/{bucket}/{key}", 1000)

    fix_the_mapping(reader)
    reader.press("Replay all")
    reader.expect_run("Success with errors", 4, 3, 1)
    corrected = tmp_path / "corrected.csv"
    corrected.write_text(reader.download("Download to correct").replace("lots", "500"))
    reader.upload("Upload corrections", corrected)
    reader.expect_run("Success", 1, 1, 0)
    reader.open(first_run)
    expect(page.locator("#failed-rows")).to_contain_text("None is still open")

    s3.put(bucket, key, members_csv(700, bad=300, first=1001))
    reader.press(re.compile("^members$"))
    reader.press("Run now")
    reader.expect_run("Failed", 1000, 0, 1000)
    expect(page.locator("#failed")).to_contain_text("300 bad, and 700 good but held back")
    expect(page.locator("#cause")).to_contain_text("300 of 1,000 rows (30%) are bad")
    failed_run = page.url
    reader.open(first_run)
    reader.press("Open the dataset")
    expect(page.locator("#holds")).to_contain_text("1,000 rows")

    pending = f"{home}alerts/deliveries/?state=pending"
    wait_for(lambda: "<tbody" not in page.request.get(pending).text(), pause=0.3)
    [message] = [m for m in site.mail.messages if home in m.get_body("plain").get_content()]
    assert message["To"] == "steward@shop.example"
    assert failed_run in message.get_body("plain").get_content()
    metrics = read_through_api(reader, site.forebay, home, failed_run.split("/")[-2])["metrics"]
    assert metrics["statusSummary"]["status"] == "failed"
    assert metrics["recordSummary"]["inputRecordCount"] == 1000
