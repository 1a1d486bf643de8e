"""Writes Parquet files into the current folder with pyarrow."""
import datetime
import decimal
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

moment = datetime.datetime(2025, 3, 1, 14, 30, 5, 250000)
types = {
    "bool": (True, pa.bool_()),
    "int8": (-128, pa.int8()),
    "uint32": (2**32 - 1, pa.uint32()),
    "uint64": (2**64 - 1, pa.uint64()),
    "float": (0.1, pa.float32()),
    "double": (3.0, pa.float64()),
    "half": (-1.5, pa.float16()),
    "decimal": (decimal.Decimal("-12345678901234567890.05"), pa.decimal128(30, 2)),
    "text": ("报告\0", pa.string()),
    "binary": (b"\x00\xff", pa.binary()),
    "uuid": (uuid.UUID(int=1).bytes, pa.uuid()),
    "date": (datetime.date(1969, 12, 31), pa.date32()),
    "time": (moment.time(), pa.time64("us")),
    "local": (moment, pa.timestamp("ns")),
    "utc": (moment, pa.timestamp("ms", "UTC")),
    "list": ([[1, None], [], None], pa.list_(pa.list_(pa.int64()))),
    "struct": ({"a": 'say "x"', "b": [{"c": 1}, {"c": None}]}, None),
    "map": ([("k", [1]), ("l", [])], pa.map_(pa.string(), pa.list_(pa.int64()))),
}
pq.write_table(pa.table({name: pa.array([value, None], kind) for name, (value, kind) in types.items()}), "types.parquet")
old = pa.table({"int96": [moment], "decimal": pa.array([decimal.Decimal("-0.05")], pa.decimal128(5, 2))})
pq.write_table(old, "old.parquet", version="1.0", use_deprecated_int96_timestamps=True, store_decimal_as_integer=True)

numbers = range(1, 1001)
rows = pa.table({
    "n": [n * n * (-1) ** n for n in numbers],
    "text": [None if n % 7 == 0 else f"row {n // 3}" for n in numbers],
    "half": [n / 2 for n in numbers],
    "list": [list(range(n, n + n % 4)) for n in numbers],
    "odd": [n % 2 == 1 for n in numbers],
})
small = {"row_group_size": 330, "data_page_size": 256, "write_batch_size": 50}
for codec in ["none", "snappy", "gzip", "zstd", "brotli", "lz4"]:
    for version in ["1.0", "2.0"]:
        pq.write_table(rows, f"rows-{codec}-{version}.parquet", compression=codec, data_page_version=version, write_page_checksum=version == "2.0", **small)
pq.write_table(rows, "rows-outgrown-dictionary.parquet", dictionary_pagesize_limit=300, **small)
for name, encodings in {
    "plain": {},
    "delta": {"n": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY", "odd": "RLE", "list.list.element": "DELTA_BINARY_PACKED"},
    "split": {"n": "BYTE_STREAM_SPLIT", "text": "DELTA_LENGTH_BYTE_ARRAY", "half": "BYTE_STREAM_SPLIT"},
}.items():
    pq.write_table(rows, f"rows-{name}.parquet", compression="none", use_dictionary=False, column_encoding=encodings or None, **small)

pq.write_table(rows.slice(0, 0), "empty.parquet")
pq.write_table(pa.table({"vector": [[0.5] * 1536] * 300, "text": ["é" * 5000] * 300}), "long.parquet")
pq.write_table(pa.table({"id": [1], "bomb": ["a" * (17 << 20)]}), "bomb.parquet", compression="zstd")
with pq.ParquetWriter("huge.parquet", pa.schema([("n", pa.int64())]), compression="none", use_dictionary=False) as writer:
    group = pa.table({"n": pa.array(range(100_000))})
    for _ in range(30):
        writer.write_table(group)
