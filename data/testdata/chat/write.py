"""Writes chats.parquet from chats.jsonl, with the lists of structs that the datasets library writes."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

here = Path(__file__).parent
rows = [{"tools": None} | json.loads(line) for line in (here / "chats.jsonl").read_text().splitlines()]
pq.write_table(pa.Table.from_pylist(rows), here / "chats.parquet", store_schema=False, write_statistics=False)
