"""Writes the reference job in other shapes: `variations.py FOLDER ROWS`."""

import gzip
import json
import sys
from pathlib import Path

import polars as pl
from reference import MAPPING, SCHEMA, members


def write(folder: Path, rows: int) -> None:
    def job(name: str, schema: object = SCHEMA, mapping: object = MAPPING) -> Path:
        (folder / name / "in").mkdir(parents=True, exist_ok=True)
        (folder / name / "schema.json").write_text(json.dumps(schema))
        (folder / name / "mapping.json").write_text(json.dumps(mapping))
        return folder / name / "in"

    clean = members(0, rows)
    clean.write_csv(job("CSV") / "members.csv")
    clean.write_parquet(job("Parquet") / "members.parquet")
    clean.write_ndjson(job("JSON lines") / "members.jsonl")
    (job("gzip") / "members.csv.gz").write_bytes(gzip.compress(clean.write_csv().encode(), 6))
    clean.write_csv(job("Every cell quoted") / "members.csv", quote_style="non_numeric")
    members(0, rows, bad_per_thousand=100).write_csv(job("10% bad rows") / "members.csv")
    small = job("2,000 files")
    for number, part in enumerate(clean.iter_slices(-(-rows // 2000))):
        part.write_csv(small / f"{number:04}.csv")

    # As many cells in all, in 42 copies of the columns.
    copies = [f"_{number}" for number in range(42)]
    narrow = members(0, rows // len(copies), bad_per_thousand=0)
    fields = {name + copy: node for copy in copies for name, node in SCHEMA["properties"].items()}
    rules = [
        {**rule, "destination": (name := rule["destination"]) + copy}
        | {"source": rule["source"].replace(name, name + copy)}
        for copy in copies
        for rule in MAPPING
    ]
    wide = narrow.select(pl.all().name.suffix(copy) for copy in copies)
    wide.write_csv(job("500 columns", {"properties": fields}, rules) / "members.csv")

    inner = ["first_name", "last_name", "city", "country", "birth_date"]
    rules = [
        rule | {"source": f"person.{rule['source']}"} if rule["source"] in inner else rule
        for rule in MAPPING
    ]
    nested = clean.with_columns(person=pl.struct(inner)).drop(inner)
    nested.write_ndjson(job("Nested JSON lines", mapping=rules) / "members.jsonl")
    (folder / "whole").touch()


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
