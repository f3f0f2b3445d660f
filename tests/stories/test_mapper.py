"""What the scripts of the mapper and of the dataflow list do, in a real browser."""

import hashlib
import json

from playwright.sync_api import expect

TEXT = {"type": "string"}


def test_a_wide_mapping_is_edited_and_its_dataflow_disabled(person, home, site, tmp_path):
    names = ["id", "email", "first", *(f"c{n}" for n in range(200))]
    source, schema = tmp_path / "wide.csv", tmp_path / "schema.json"
    source.write_text(f"{','.join(names)}\nm1,kelp@shop.example,Kelp{',x' * 200}\n")
    fields = dict.fromkeys([*names, "shout", "copy"], TEXT)
    schema.write_text(json.dumps({"required": ["id"], "properties": fields}))
    options = ("--dataset", "wide", "--schema", schema, "--sandbox", home.split("/")[-2])
    loaded = site.forebay.run("ingest", source, *options)
    assert loaded.returncode == 0, loaded.stderr
    page, keys, label = person.page, person.keys, person.label
    listing = f"{home}dataflows/"
    page.goto(listing)
    page.goto(page.locator("tbody a").first.evaluate("link => link.href") + "mapping/")
    rows = page.locator("[data-row]:visible")

    label("Remove id").click()
    expect(page.locator("#refused")).to_contain_text("The schema requires id")
    label("Fields to show").select_option("missing")
    expect(rows).to_have_count(1)
    page.locator("#refused a").press("Enter")
    expect(label("Source for id")).to_be_focused()
    page.locator("[data-column=id]").click()
    expect(page.locator("#refused a")).to_have_count(0)

    label("Search fields").fill("copy")
    page.locator("[data-column=first]").drag_to(label("Source for copy"))
    expect(rows).to_contain_text(["Kelp"])

    label("Search fields").fill("email")
    for key in ("Enter", "Tab", "Space"):
        keys.press(key)
    digest = hashlib.sha256(b"kelp@shop.example").hexdigest()
    expect(rows).to_contain_text([f"Stored as {digest}"])
    for key in ("Tab", "Enter"):
        keys.press(key)
    expect(label("Value of extra field 1")).to_have_value("sha256(lower(trim(email)))")

    person.press("Add another")
    keys.type("shout")
    label("Value of extra field 2").focus()
    for words in ("upper", "first"):
        label("Search functions").fill(words)
        keys.press("Enter")
    expect(page.locator("#about-extra-2")).to_have_text("Gives KELP")
    label("Remove extra field 1").click()
    expect(page.locator("#outcome")).not_to_contain_text(digest)
    expect(page.locator("#about-extra-2")).to_have_text("Gives KELP")
    page.get_by_role("button", name="Save").click()
    person.press("Setup")
    expect(page.get_by_role("region", name="Mapping")).to_contain_text("upper(first)")
    expect(page.get_by_role("region", name="Mapping")).not_to_contain_text("email")

    page.goto(listing)
    expect(page.get_by_role("button", name="Disable")).to_be_disabled()
    label("Select all on this page").check()
    page.get_by_role("button", name="Disable").click()
    label("Reason").press("Enter")
    label("State").select_option("disabled")
    expect(page).to_have_url(f"{listing}?state=disabled")
    label("Actions for").click()
    page.locator("tbody").get_by_role("button", name="Enable").click()
    expect(page.get_by_text("Nothing matches")).to_be_visible()
