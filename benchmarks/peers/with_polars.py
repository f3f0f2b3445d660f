"""The reference job as one streaming polars query, with default settings."""

import json
import sys
from pathlib import Path

import polars as pl
import polars_hash  # noqa: F401

TIERS = ["bronze", "silver", "gold", "platinum"]
TYPED = {
    "points": pl.col("points").cast(pl.Int64, strict=False),
    "balance": pl.col("balance").cast(pl.Float64, strict=False),
    "opted_in": pl.when(pl.col("opted_in").is_in(["true", "false"])).then(
        pl.col("opted_in") == "true"
    ),
    "birth_date": pl.col("birth_date").str.to_date("%Y-%m-%d", strict=False),
    "updated_at": pl.col("updated_at").str.to_datetime(
        "%Y-%m-%dT%H:%M:%SZ", time_zone="UTC", strict=False
    ),
}


def scan(source: str) -> pl.LazyFrame:
    if source.endswith(".parquet"):
        return pl.scan_parquet(source)
    if source.endswith(".jsonl"):
        return pl.scan_ndjson(source)
    return pl.scan_csv(source, infer_schema=False)


def judged(source: str) -> pl.LazyFrame:
    """The source's columns, each typed value beside its text, and `ok`."""
    rows = scan(source).with_columns(value.alias(f"typed_{name}") for name, value in TYPED.items())
    ok = pl.all_horizontal(
        pl.col("member_id").is_not_null(),
        pl.col("email").is_not_null(),
        pl.col("tier").is_in(TIERS).fill_null(True),
        *(pl.col(name).is_null() | pl.col(f"typed_{name}").is_not_null() for name in TYPED),
    )
    return rows.with_columns(ok=ok)


def parted(rows: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    good = rows.filter("ok").with_columns(
        pl.col("email").str.strip_chars().str.to_lowercase().chash.sha2_256(),
        **{name: pl.col(f"typed_{name}") for name in TYPED},
    )
    working = ["ok", *(f"typed_{name}" for name in TYPED)]
    return good.drop(working), rows.filter(~pl.col("ok")).drop(working)


if __name__ == "__main__":
    files = {name: Path(sys.argv[2], f"{name}.parquet") for name in ("ingested", "failed")}
    parts = zip(parted(judged(sys.argv[1])), files.values(), strict=True)
    pl.collect_all([rows.sink_parquet(file, lazy=True) for rows, file in parts], engine="streaming")
    counts = {n: pl.scan_parquet(f).select(pl.len()).collect().item() for n, f in files.items()}
    print(json.dumps(counts))
