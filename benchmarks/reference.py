"""Writes the reference job's seeded input, schema and mapping: `reference.py FOLDER ROWS`."""

import json
import sys
from pathlib import Path

import polars as pl

CHUNK = 500_000
TIERS = ["bronze", "silver", "gold", "platinum"]
TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "required": ["member_id", "email"],
    "properties": {
        **dict.fromkeys(["member_id", "email", "first_name", "last_name", "city", "country"], TEXT),
        "tier": {**TEXT, "enum": TIERS},
        "points": {"type": "integer"},
        "balance": {"type": "number"},
        "opted_in": {"type": "boolean"},
        "birth_date": {**TEXT, "format": "date"},
        "updated_at": {**TEXT, "format": "date-time"},
    },
}
MAPPING = [
    {"sourceType": "EXPRESSION", "source": "sha256(lower(trim(email)))", "destination": name}
    if name == "email"
    else {"sourceType": "ATTRIBUTE", "source": name, "destination": name}
    for name in SCHEMA["properties"]
]
# Each bad row has one of these.
FAULTS = {"member_id": None, "tier": "tin", "points": "many", "birth_date": "1990-02-30"}


def members(start: int, end: int, bad_per_thousand: int = 4) -> pl.DataFrame:
    row = pl.int_range(start, end)

    def draw(seed: int, limit: int) -> pl.Expr:
        return (row.hash(seed) % limit).cast(pl.Int64)

    def pick(seed: int, choices: list[str]) -> pl.Expr:
        return pl.lit(pl.Series(choices)).gather(draw(seed, len(choices)))

    def names(*parts: str) -> list[str]:
        first, second = (part.split() for part in parts)
        return [a + b for a in first for b in second]

    given = pick(1, names("Al Bri Car Dan El Fen Gre Han Is Jo", "a ina ian ette o mar ric lia"))
    family = pick(2, names("Ash Berg Cald Dun Ever Fair Holm Lind Nor Oak", "by er ley son wood"))
    moment = (1_700_000_000 + draw(9, 50_000_000)) * 1000
    rows = pl.select(
        member_id="M" + row.cast(pl.String).str.zfill(9),
        email=pl.format("{}.{}{}@shop.example", given, family, row),
        first_name=given,
        last_name=family,
        city=pick(3, names("Ald Brook Clif East Fox Glen Mill North", "ford ham mouth ton wick")),
        country=pick(4, ["DE", "EE", "FI", "FR", "GB", "NA", "SE", "US"]),
        tier=pick(5, TIERS),
        points=draw(6, 100_000),
        balance=(draw(7, 1_000_000) / 100).cast(pl.Decimal(10, 2)),
        opted_in=draw(8, 2) == 0,
        birth_date=(draw(10, 20_000) - 7_000).cast(pl.Date),
        updated_at=moment.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
    ).cast(pl.String)
    is_bad = row * bad_per_thousand % 1000 < bad_per_thousand
    return rows.with_columns(
        pl.when(is_bad & (draw(11, len(FAULTS)) == number))
        .then(pl.lit(value, pl.String))
        .otherwise(name)
        .alias(name)
        for number, (name, value) in enumerate(FAULTS.items())
    )


def write(folder: Path, rows: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "schema.json").write_text(json.dumps(SCHEMA, indent=2))
    (folder / "mapping.json").write_text(json.dumps(MAPPING, indent=2))
    draft = folder / "members.draft"
    with draft.open("wb") as file:
        for start in range(0, rows, CHUNK):
            members(start, min(start + CHUNK, rows)).write_csv(file, include_header=not start)
    draft.rename(folder / "members.csv")


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
