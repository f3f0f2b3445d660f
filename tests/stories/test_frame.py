"""What the frame's and the schema editor's scripts do, in a real browser."""

import json
import re

from playwright.sync_api import expect


def test_the_frame_and_a_wide_schema_work_by_keyboard(person, home):
    page, keys = person.page, person.keys
    page.emulate_media(color_scheme="dark")
    page.goto(home)
    root = page.locator("html")

    keys.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    expect(root).to_have_attribute("data-bs-theme", "dark")
    page.locator(".person summary").click()
    page.get_by_role("button", name="Light").click()
    page.goto(f"{home}schemas/new/")
    expect(root).to_have_attribute("data-bs-theme", "light")

    text = {"type": "string"}
    fields = {"home": {"properties": {"city": text}}} | {f"f{n}": text for n in range(498)}
    page.get_by_label("Name", exact=True).fill("Wide")
    page.get_by_label("A JSON Schema that I paste").check()
    page.get_by_label("JSON Schema", exact=True).fill(json.dumps({"properties": fields}))
    page.get_by_role("button", name="Create schema").click()

    items = page.get_by_role("treeitem")
    expect(items).to_have_count(500)
    page.get_by_label("Find a field").focus()
    for key in ("ArrowDown", "ArrowLeft"):
        keys.press(key)
    expect(items).to_have_count(499)
    page.get_by_label("Find a field").fill("f497")
    for key in ("ArrowDown", "Enter"):
        keys.press(key)
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    expect(page).to_have_url(re.compile(r"\?field=f497$"))
    expect(page.get_by_label("Digits in all")).to_be_hidden()
    page.get_by_label("Name", exact=True).fill("total")
    page.get_by_label("Type").select_option("decimal")
    page.get_by_label("Digits in all").press("Enter")
    expect(items.last).to_contain_text("total Exact decimal")
    expect(items.last).to_be_focused()
    expect(items.last).to_be_in_viewport()

    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="Monitoring").click()
    page.get_by_label("Failures only").check()
    page.get_by_text("7 days").click()
    expect(page).to_have_url(f"{home}monitoring/?period=7d&failures=on")
    expect(page.get_by_role("link", name="Batches")).to_have_attribute(
        "href", re.compile(r"\?period=7d&failures=on$")
    )
