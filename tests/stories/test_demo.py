"""The sandbox that `forebay up --demo` leads to."""

import re

from playwright.sync_api import expect


def test_the_link_leads_to_troubles_that_can_be_mended(reader, site):
    page = reader.page
    assert site.landing.endswith("/o/main/demo/")
    page.emulate_media(color_scheme="dark")
    reader.open(site.landing)
    expect(page.locator("#verdict")).to_contain_text("1 dataflow is failing")

    reader.press(re.compile("Supplier prices.*Began"))
    expect(reader.label("New name of price")).to_have_value("unit_price")
    reader.press("Accept the rename")
    reader.expect_run("Success", 400, 400, 0)

    reader.open(site.landing)
    expect(page.locator("#verdict")).to_contain_text("Data is arriving, with some failed rows")
    reader.press(re.compile(r"Loyalty members \d+ rows"))
    advice = re.search(r"replacestr\(.*\)", page.get_by_text("One till").inner_text())[0]
    reader.press("Edit mapping")
    reader.label("Source for points").fill("")
    reader.label("Extra field 1", exact=True).fill("points")
    reader.label("Value of extra field 1").fill(advice)
    reader.press("Save")
    reader.press("Replay all")
    expect(page.locator("#status")).to_have_text("Success")
    expect(page.locator("#failed .h1")).to_have_text("0")
    reader.open(site.landing)
    expect(page.locator("#open-rows")).to_have_count(0)
