"""Times the load of a table as whole commands, beside dlt with connectorx, and the runs after it.

It needs the development environment, and the database servers that the tests use.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from run import HERE, SMALL, WORK, Timing, peers_python, timed

from tests.databases import Database

COLUMNS = {
    "id": ("bigint PRIMARY KEY", "n"),
    "email": ("varchar(80)", "concat('member', n * 7919 % 10000019, '@shop.example')"),
    "first_name": ("varchar(40)", "concat('Given', n * 31 % 83)"),
    "last_name": ("varchar(40)", "concat('Family', n * 17 % 997)"),
    "city": ("varchar(40)", "concat('Town ', n * 13 % 211)"),
    "country": ("char(2)", "CASE n % 5 WHEN 0 THEN 'DE' WHEN 1 THEN 'FR' ELSE 'GB' END"),
    "tier": ("varchar(10)", "CASE n % 7 WHEN 0 THEN 'gold' WHEN 1 THEN 'silver' ELSE 'bronze' END"),
    "points": ("integer", "nullif(n * 48271 % 50021, 7)"),
    "balance": ("numeric(12,2)", "n * 16807 % 1000003 / 100.0"),
    "opted_in": ("boolean", "n % 3 = 0"),
}
TIMES = {
    "postgresql": {
        "birth_date": ("date", "date '1950-01-01' + n::int * 37 % 20000"),
        "updated_at": ("timestamp", "timestamp '2024-01-01' + n * interval '7 seconds'"),
    },
    "mysql": {
        "birth_date": ("date", "date '1950-01-01' + interval n * 37 % 20000 day"),
        "updated_at": ("datetime", "timestamp '2024-01-01 00:00:00' + interval n * 7 second"),
    },
}


def numbers(database: Database, rows: int) -> str:
    if database.is_postgresql:
        return f"generate_series(1::bigint, {rows}) AS n"
    return f"(SELECT seq AS n FROM seq_1_to_{rows}) AS numbers"  # MariaDB's sequence engine.


def filled(kind: str, rows: int) -> Database:
    database, columns = Database(kind), COLUMNS | TIMES[kind]
    declared = ", ".join(f"{name} {type}" for name, (type, _) in columns.items())
    values = ", ".join(value for _, value in columns.values())
    database.run(f"CREATE TABLE members ({declared})")
    database.run(f"INSERT INTO members SELECT {values} FROM {numbers(database, rows)}")
    database.run("CREATE INDEX members_updated_at ON members (updated_at)")
    database.run("VACUUM ANALYZE members" if database.is_postgresql else "ANALYZE TABLE members")
    return database


def ingest(database: Database, *more: str) -> list[str | Path]:
    return [
        *(Path(sys.executable).with_name("forebay"), "ingest", database.url, "--json", *more),
        *("--table", "members", "--dataset", database.name, "--delta-column", "updated_at"),
    ]


def one_round(small: Database, large: Database) -> dict[str, Timing]:
    found = {}
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        home = Path(scratch, "home")
        for name, mode in (("dlt", []), ("dlt, streaming", ["stream"])):
            # The small table is untimed, for every tool: it warms the imports.
            for database in (small, large):
                out = Path(scratch, name, database.name)
                peer = [peers_python(), HERE / "peers/dlt_table.py", database.url, out, *mode]
                found[name] = timed(peer, home)
        timed(ingest(small), home)
        found["forebay"] = timed(ingest(large), home)
        found["forebay, nothing new"] = timed(ingest(large), home)
        large.run("UPDATE members SET points = points + 1, updated_at = now() WHERE id <= 100")
        found["forebay, 100 rows changed"] = timed(ingest(large), home)
        found["forebay, reconciliation"] = timed(ingest(large, "--reconcile"), home)
    return found


def report(kind: str, rows: int, repeats: int) -> None:
    small, large = filled(kind, SMALL), filled(kind, rows)
    try:
        rounds = [one_round(small, large) for _ in range(repeats)]
    finally:
        small.drop()
        large.drop()
    print(f"\n{kind}, {rows:,} rows, {os.cpu_count()} cores, median of {repeats}\n")
    print("| Command | Seconds | Its own CPU seconds | Peak MB | Rows loaded |")
    print("|---|--:|--:|--:|--:|")
    for name in rounds[0]:
        timings = sorted((each[name] for each in rounds), key=lambda timing: timing.seconds)
        median, peak = timings[repeats // 2], max(timing.megabytes for timing in timings)
        figures = f"{median.seconds:.2f} | {median.cpu_seconds:.2f} | {peak:,.0f}"
        print(f"| {name} | {figures} | {median.counts[0]:,} |")
    if any(each[name].counts != (rows, 0) for each in rounds for name in ("dlt", "forebay")):
        sys.exit("A tool did not load every row.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--databases", nargs="+", choices=list(TIMES), default=list(TIMES))
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    for kind in options.databases:
        report(kind, options.rows, options.repeats)


if __name__ == "__main__":
    main()
