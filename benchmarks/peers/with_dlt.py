"""The reference job on dlt's fastest path: polars does the work, and hands it Arrow tables."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import dlt
import polars as pl
from with_polars import judged, parted

counts = {"ingested": 0, "failed": 0}


@dlt.resource
def members() -> Iterator[object]:
    for batch in judged(sys.argv[1]).collect_batches(chunk_size=250_000):
        for name, rows in zip(counts, pl.collect_all(parted(batch.lazy())), strict=True):
            counts[name] += rows.height
            yield dlt.mark.with_table_name(rows.to_arrow(), name)


if __name__ == "__main__":
    out = Path(sys.argv[2])
    pipeline = dlt.pipeline(
        "reference",
        pipelines_dir=str(out / "pipelines"),
        destination=dlt.destinations.filesystem((out / "lake").as_uri()),
    )
    pipeline.run(members(), loader_file_format="parquet")
    print(json.dumps(counts))
