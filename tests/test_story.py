"""The main job, played in a real browser against `forebay up`, S3 and SMTP servers."""

import hashlib
import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.factories import members_csv
from tests.servers import wait_for

PATIENCE = 60_000


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page()
        page.set_default_timeout(PATIENCE)
        yield page
        browser.close()


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).click()


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return [json.loads(line) for line in started.value.path().read_text().splitlines()]


def expect_counts(page, status, received, ingested, failed):
    expect(page.locator("#status")).to_have_text(status)
    for name, count in {"received": received, "ingested": ingested, "failed": failed}.items():
        expect(page.locator(f"#{name} .h1")).to_have_text(count)


def set_up_dataflow(page, s3, bucket):
    page.get_by_role("link", name=re.compile("Add an account.*Amazon S3")).click()
    expect(page.get_by_label("Role ARN")).to_be_hidden()
    page.get_by_label("Account name").fill("Shop exports")
    page.get_by_label("Access key ID").fill(s3.account["access_key"])
    page.get_by_label("Secret access key").fill(s3.account["secret_key"])
    page.get_by_label("Bucket").fill(bucket)
    page.get_by_label("Endpoint URL").fill(s3.url)
    press(page, "Test and save")

    page.locator("summary", has_text="loyalty").click()
    press(page, "members.csv")
    expect(page.locator(".data-grid tbody tr")).to_have_count(100)
    press(page, "Next")

    page.get_by_label("Partial ingestion").check()
    page.get_by_label("Error threshold").fill("10")
    expect(page.get_by_label("Run failed")).to_be_checked()
    page.get_by_label("Your email").fill("steward@shop.example")
    press(page, "Next")

    expect(page.get_by_text("996 of 1,000 are whole numbers")).to_be_visible()
    press(page, "Use that type")
    page.get_by_label("Keep note").uncheck()
    page.get_by_label("Hash email").check()
    digest = hashlib.sha256(b"member1@shop.example").hexdigest()
    expect(page.locator("#outcome")).to_contain_text(digest)
    press(page, "Next")
    page.get_by_label("Add its rows").check()
    press(page, "Next")
    press(page, "Finish and run")


def read_through_api(page, forebay, run_id):
    client = json.loads(forebay.run("client", "create", "Reporting").stdout)
    form = {name: client[name] for name in ("client_id", "client_secret")}
    form |= {"grant_type": "client_credentials", "scope": "openid"}
    token = page.request.post(f"{forebay.url}/ims/token/v3", form=form).json()["access_token"]
    headers = {
        "Authorization": f"Bearer {token}",
        "x-api-key": client["client_id"],
        "x-gw-ims-org-id": client["org_id"],
        "x-sandbox-name": client["sandbox"],
    }
    address = f"{forebay.url}/data/foundation/flowservice/runs/{run_id}"
    return page.request.get(address, headers=headers).json()["items"][0]


def test_a_file_in_s3_becomes_a_dataset_and_a_failure_is_emailed(forebay, s3, smtp, page):
    bucket = s3.new_bucket()
    s3.put(bucket, "loyalty/members.csv", members_csv(996, bad=4))
    forebay.environment["EMAIL_URL"] = smtp.url
    complaints, requested = [], []
    page.on(
        "console",
        lambda line: line.type == "error" and complaints.append(f"{line.text} {line.location}"),
    )
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requested.append(request.url))

    page.goto(forebay.up())
    set_up_dataflow(page, s3, bucket)

    expect_counts(page, "Success", "1,000", "996", "4")
    expect(page.locator("#errors tbody td")).to_contain_text(["INGEST-1901-400", "4", "points"])
    expect(page.locator("#failed-rows .at-fault")).to_have_text(["lots"] * 4)
    assert "member997@" not in page.content()
    failed = download(page, "Download failed rows")
    assert [row["id"] for row in failed] == ["m997", "m998", "m999", "m1000"]
    [file] = download(page, "Download manifest")
    assert (file["path"], file["received"]) == (f"/{bucket}/loyalty/members.csv", 1000)

    s3.put(bucket, "loyalty/members.csv", members_csv(700, bad=300, first=1001))
    page.get_by_role("link", name="members").first.click()
    press(page, "Run now")
    expect_counts(page, "Failed", "1,000", "0", "1,000")
    expect(page.locator("#failed")).to_contain_text("300 bad, and 700 good but held back")
    expect(page.locator("#failed-rows tbody tr")).to_have_count(100)
    run_url = page.url
    page.get_by_role("link", name="members").last.click()
    expect(page.locator("#holds")).to_contain_text("996 rows")

    def all_are_sent():
        page.goto(f"{forebay.url}/o/main/prod/alerts/deliveries/?state=pending")
        return page.locator("tbody tr").count() == 0

    wait_for(all_are_sent)
    [message] = smtp.messages
    assert message["To"] == "steward@shop.example"
    page.goto(re.search(r"http\S+/runs/\S+", message.get_body("plain").get_content())[0])
    assert page.url == run_url
    expect(page.locator("#cause")).to_contain_text("300 of 1,000 rows (30%) are bad")

    run_id = run_url.split("/")[-2]
    metrics = read_through_api(page, forebay, run_id)["metrics"]
    assert metrics["statusSummary"]["status"] == "failed"
    assert metrics["recordSummary"]["inputRecordCount"] == 1000
    page.goto(f"{forebay.url}/admin/dataflows/run/")
    expect(page.locator("#result_list tr", has_text=run_id)).to_contain_text("Failed")

    assert complaints == []
    assert [url for url in requested if not url.startswith(f"{forebay.url}/")] == []


def test_failed_rows_are_foreseen_replayed_and_corrected(forebay, page, tmp_path):
    file = tmp_path / "members.csv"
    file.write_bytes(members_csv(196, bad=4).replace(b"lots", b"12 pts", 3))
    complaints = []
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    page.on("pageerror", lambda error: complaints.append(error))

    page.goto(forebay.up())
    page.get_by_label("Upload a file").set_input_files(file)
    press(page, "Next")
    page.get_by_label("Partial ingestion").check()
    press(page, "Next")
    press(page, "Hash this: email")
    expect(page.get_by_label("Hash email")).to_be_checked()
    press(page, "Use that type")
    press(page, "Next")
    press(page, "Dry run")
    expect(page.locator("#verdict")).to_contain_text("A run would succeed")
    expect(page.locator("#bad-rows tbody td:first-child")).to_have_text(
        ["198", "199", "200", "201"]
    )
    press(page, "Finish and run")
    expect_counts(page, "Success", "200", "196", "4")
    run_url = page.url

    press(page, "Edit mapping")
    page.get_by_label("Source for points").fill("")
    page.get_by_label("Extra field 1", exact=True).fill("points")
    page.get_by_text("Insert a function").click()
    page.get_by_label("Search functions").fill("replacestr")
    page.locator("[data-inserts='replacestr(']").click()
    page.keyboard.type('points, " pts", ""')
    expect(page.get_by_label("Value of extra field 1")).to_have_value(
        'replacestr(points, " pts", "")'
    )
    press(page, "Save")
    press(page, "Replay all")
    expect_counts(page, "Success", "4", "3", "1")

    with page.expect_download() as started:
        press(page, "Download to correct")
    file.write_bytes(started.value.path().read_bytes().replace(b"lots", b"500"))
    page.get_by_label("Upload corrections").set_input_files(file)
    expect_counts(page, "Success", "1", "1", "0")

    page.goto(run_url)
    expect(page.locator("#failed-rows")).to_contain_text("None is still open")
    expect(page.locator("#open-rows")).to_have_count(0)
    press(page, "Open the dataset")
    expect(page.locator("#holds")).to_contain_text("200 rows")
    assert complaints == []
