"""A database's table becomes a new dataset, which follows it every 15 minutes."""

import re

from playwright.sync_api import expect


def test_a_table_is_followed_every_15_minutes(reader, home, postgresql):
    page, values = reader.page, dict(postgresql.values)
    postgresql.run(
        "CREATE TABLE orders (id int PRIMARY KEY, sku text, updated_at timestamptz NOT NULL);"
        "INSERT INTO orders SELECT n, 'pen', now() - n * interval '1 day'"
        " FROM generate_series(1, 12) n"
    )
    reader.open(home)
    tls = values.pop("tls")
    reader.add_account("PostgreSQL", name="Shop", **values)
    page.locator("#account [name=tls]").select_option(tls)
    reader.press("Test and save")
    reader.label("Search tables").fill("orders")
    reader.press(re.compile("orders"))
    expect(page.locator(".data-grid tbody tr")).to_have_count(12)
    reader.go_on("Data")
    expect(page.locator("[name=key]:checked")).to_have_value("id")
    reader.go_on("Details")
    expect(reader.label("Keep sku")).to_be_checked()
    reader.go_on("Mapping")

    page.locator(".frequencies label", has_text="Minute").click()
    expect(page.locator("#outlook")).to_contain_text("Every 15 minutes")
    expect(reader.label("Delta column")).to_have_value("updated_at")
    reader.go_on("Schedule")
    expect(page.get_by_text("orders (new)")).to_be_visible()
    reader.press("Finish and run")
    reader.expect_run("Success", 12, 12, 0)

    postgresql.run("UPDATE orders SET sku = 'ink', updated_at = now() WHERE id = 7")
    reader.press(re.compile("^(public.)?orders$"))
    expect(page.locator("#schedule")).to_contain_text("Every 15 minutes")
    reader.press("Run now")
    reader.expect_run("Success", 1, 1, 0)
    reader.press("Open the dataset")
    expect(page.locator("#holds")).to_contain_text("12 rows")
    expect(page.get_by_role("cell", name="ink")).to_have_count(1)
