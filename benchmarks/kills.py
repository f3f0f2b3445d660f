"""Kills `forebay ingest` again and again while its table changes, and then compares the two.

It needs the development environment, and the database servers that the tests use.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.churn import Churn
from tests.databases import Database
from tests.servers import Installation


def play(kind: str, kills: int, seed: int) -> bool:
    database = Database(kind)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            forebay = Installation(Path(scratch, "home"))
            churn = Churn(forebay, database, seed)
            churn.play(kills)
            wrong = sum(map(len, churn.faults().values()))
            cut = "SELECT count(*) FROM dataflows_run WHERE status != 'success'"
            [[interrupted]] = forebay.query(cut)
            print(f"| {kind} | {churn.kills} | {interrupted} | {churn.rows:,} | {wrong} |")
    finally:
        database.drop()
    return not wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="for each database")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--databases", nargs="+", default=["postgresql", "mysql"])
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("FOREBAY_", "EMAIL_"))]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", RUNTIME__DLTHUB_TELEMETRY="false")
    print("| Source | Kills | Of them inside a run | Rows | Lost, doubled or changed |")
    print("|---|--:|--:|--:|--:|")
    results = [play(kind, options.kills, options.seed) for kind in options.databases]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
