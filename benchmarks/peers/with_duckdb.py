"""The reference job in DuckDB: one pass, which a partitioned COPY parts into good and bad."""

import json
import sys

import duckdb

TYPES = {
    "points": "BIGINT",
    "balance": "DOUBLE",
    "opted_in": "BOOLEAN",
    "birth_date": "DATE",
    "updated_at": "TIMESTAMP",
}
TYPED = ", ".join(f"try_cast({name} AS {kind}) AS typed_{name}" for name, kind in TYPES.items())
CONVERTED = " AND ".join(f"({name} IS NULL OR typed_{name} IS NOT NULL)" for name in TYPES)
KEPT = ", ".join(f"typed_{name} AS {name}, if(ok, NULL, {name}) AS raw_{name}" for name in TYPES)
QUERY = f"""
    SELECT member_id, sha256(lower(trim(email))) AS email, first_name, last_name, city, country,
        tier, {KEPT}, ok
    FROM (
        SELECT *, {TYPED},
            member_id IS NOT NULL AND email IS NOT NULL AND {CONVERTED}
            AND coalesce(tier IN ('bronze', 'silver', 'gold', 'platinum'), true) AS ok
        FROM read_csv($source, header = true, all_varchar = true)
    )
"""

if __name__ == "__main__":
    source, out = sys.argv[1:]
    duckdb.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
    duckdb.execute(
        f"COPY ({QUERY}) TO $out (FORMAT parquet, PARTITION_BY ok)", {"source": source, "out": out}
    )
    count = "SELECT count(*) FROM read_parquet(?)"
    counts = {
        name: duckdb.execute(count, [f"{out}/ok={ok}/*.parquet"]).fetchall()[0][0]
        for name, ok in (("ingested", "true"), ("failed", "false"))
    }
    print(json.dumps(counts))
