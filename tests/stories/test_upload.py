"""A CSV file is uploaded."""

import hashlib

from playwright.sync_api import expect

from tests.factories import members_csv

COUNTS_CLICKS = "addEventListener('click', (event) => event.detail && clicked(), true)"


def test_a_field_is_dropped_and_the_email_hashed_and_markup_stays_text(reader, home, tmp_path):
    page, file = reader.page, tmp_path / "<u>members.csv"
    file.write_bytes(members_csv(20).replace(b"tier", b"<u>tier").replace(b"gold", b"<u>gold"))
    digest = hashlib.sha256(b"member1@shop.example").hexdigest()
    reader.open(home)
    reader.upload("Upload a file", file)
    reader.go_on("Data")
    reader.go_on("Details")

    reader.label("Keep note").uncheck()
    reader.label("Hash email").check()
    expect(page.locator("#outcome")).to_contain_text(digest)
    expect(page.locator("#outcome")).not_to_contain_text("private-note")
    reader.go_on("Mapping")
    reader.press("Finish and run")
    reader.expect_run("Success", 20, 20, 0)
    expect(page.locator("#files")).to_contain_text(file.name)

    reader.press("Open the dataset")
    expect(page.locator(".data-grid tbody tr").first).to_contain_text(digest)
    expect(page.get_by_role("cell", name="<u>gold")).to_have_count(20)
    assert "private-note" not in page.content()
    assert "member1@" not in page.content()


def test_a_csv_is_a_dataset_six_clicks_after_the_first_sign_in(person, site, tmp_path):
    page, clicks, file = person.page, [], tmp_path / "first.csv"
    file.write_bytes(members_csv(20))
    page.expose_function("clicked", lambda: clicks.append("page"))
    page.add_init_script(COUNTS_CLICKS)
    person.open(site.landing)

    with page.expect_file_chooser() as chooser:
        person.label("Upload a file").click()
    chooser.value.set_files(file)
    clicks.append("the system's file dialog")
    for step in ("Data", "Details", "Mapping"):
        person.go_on(step)
    person.press("Finish and run")

    person.expect_run("Success", 20, 20, 0)
    assert len(clicks) == 6
