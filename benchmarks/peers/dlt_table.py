"""A table to Parquet on dlt's fastest path: `dlt_table.py URL OUT [stream]`.

By default connectorx holds the whole table in memory. With `stream` it gives it in batches.
"""

import json
import sys
from pathlib import Path

import dlt
from dlt.sources.sql_database import sql_table

if __name__ == "__main__":
    url, out = sys.argv[1], Path(sys.argv[2])
    driver = {"postgresql": "postgresql+psycopg2", "mysql": "mysql+pymysql"}
    scheme, _, rest = url.partition(":")
    table = sql_table(
        f"{driver[scheme]}:{rest}",
        "members",
        backend="connectorx",
        chunk_size=100_000,
        backend_kwargs={"conn": url, "return_type": "arrow_stream" if sys.argv[3:] else "arrow"},
    )
    pipeline = dlt.pipeline(
        "table",
        pipelines_dir=str(out / "pipelines"),
        destination=dlt.destinations.filesystem((out / "lake").as_uri()),
    )
    pipeline.run(table, loader_file_format="parquet")
    rows = pipeline.last_trace.last_normalize_info.row_counts["members"]
    print(json.dumps({"ingested": rows, "failed": 0}))
