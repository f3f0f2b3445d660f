"""Times a run that finds nothing new among many files, beside listing them.

It needs the development environment.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from run import WORK, timed

LIST = """
import sys
from forebay.connectors.base import Policy
from forebay.connectors.local import LocalConnector
sum(1 for _ in LocalConnector({"root": sys.argv[1]}, Policy(trusted=True)).walk(sys.argv[1]))
"""


def folder_of(parent: Path, files: int) -> str:
    for number in range(files):
        path = parent / f"files-{files}" / f"day-{number // 1000}" / f"part-{number}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"id,points\nm{number},{number % 97}\n")
    return f"{parent}/files-{files}/"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    print("| Files | First run, s | Nothing new, s | Listing alone, s |\n|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        home, forebay = Path(scratch, "home"), Path(sys.executable).with_name("forebay")
        timed([forebay, "signin-link"], home, counted=False)
        schema, text = Path(scratch, "schema.json"), {"type": "string"}
        schema.write_text(
            json.dumps({"properties": {"id": text, "points": text}, "type": "object"})
        )
        for files in (1, options.files):
            folder = folder_of(Path(scratch), files)
            ingest = [forebay, "ingest", folder, "--dataset", f"of {files}", "--json"]
            first = timed([*ingest, "--schema", schema], home)
            again, listing = (
                statistics.median(timed(each, home, counted=False).seconds for _ in range(3))
                for each in (ingest, [sys.executable, "-c", LIST, folder])
            )
            if first.counts != (files, 0) or timed(ingest, home).counts != (0, 0):
                sys.exit("A file was lost or loaded twice.")
            print(f"| {files:,} | {first.seconds:.2f} | {again:.2f} | {listing:.2f} |")


if __name__ == "__main__":
    main()
