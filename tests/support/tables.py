"""Writes the same rows in every format of table, each with the library that people use for it."""

import bz2
import csv
import gzip
import importlib
import io
import json
import lzma
import os
import sys
import types
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq


def datasets_library():
    os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
    return importlib.import_module("datasets")


def mds_writer():
    """mosaicml-streaming's own, without the package's first modules, which need older libraries than ours."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bert_pretrain" / "wheels"
    fetched = sorted(cache.glob("mosaicml-streaming*[0-9]/streaming"))
    if not fetched:
        raise FileNotFoundError("mosaicml-streaming is missing: scripts/test.sh fetches it")
    for name, folder in (("streaming", fetched[-1]), ("streaming.base", fetched[-1] / "base")):
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [str(folder)]
    return importlib.import_module("streaming.base.format.mds.writer").MDSWriter


def write_mds(folder, rows, columns, **options):
    with mds_writer()(out=str(folder), columns=columns, **options) as writer:
        for row in rows:
            writer.write(row)
    return folder


def write_bytes(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def parquet_bytes(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def write_parquet(path, columns, **options):
    return write_bytes(path, parquet_bytes(pa.table(columns), **options))


def arrow_bytes(table, open_writer=pa.ipc.new_stream, **options):
    sink = io.BytesIO()
    with open_writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=100)
    return sink.getvalue()


def csv_bytes(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([table.column_names, *(row.values() for row in table.to_pylist())])
    return text.getvalue().encode()


def arrow_csv_bytes(table):
    sink = io.BytesIO()
    pyarrow.csv.write_csv(table, sink)
    return sink.getvalue()


def json_lines_bytes(table):
    return "".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode()


def with_text_as(table, change):
    return table.set_column(table.column_names.index("text"), "text", change(table["text"]))


def in_two_streams(pack, data):
    return pack(data[: len(data) // 2]) + pack(data[len(data) // 2 :])


def zstd_bytes(data):
    return pa.compress(data, "zstd", asbytes=True)


# By file name. Each takes a pyarrow table with a column `text`.
FILES = {
    "snappy.parquet": parquet_bytes,
    "zstd.parquet": lambda table: parquet_bytes(table, compression="zstd", use_dictionary=False),
    "checked.parquet": lambda table: parquet_bytes(table, compression="none", write_page_checksum=True),
    "pages v2.PARQUET": lambda table: parquet_bytes(table, compression="gzip", data_page_version="2.0"),
    "many groups.parquet": lambda table: parquet_bytes(table, row_group_size=7),
    "one group.parquet": lambda table: parquet_bytes(table, row_group_size=1 << 30, data_page_size=1 << 12),
    "dictionary.parquet": lambda table: parquet_bytes(with_text_as(table, lambda text: text.dictionary_encode())),
    "large.parquet": lambda table: parquet_bytes(with_text_as(table, lambda text: text.cast(pa.large_string()))),
    "parquet with no name": parquet_bytes,
    "packed.parquet.gz": lambda table: gzip.compress(parquet_bytes(table), 1),
    "stream.arrow": arrow_bytes,
    "file.arrow": lambda table: arrow_bytes(table, pa.ipc.new_file),
    "lz4.feather": lambda table: arrow_bytes(table, pa.ipc.new_file, compression="lz4"),
    "dictionary.arrow": lambda table: arrow_bytes(with_text_as(table, lambda text: text.dictionary_encode())),
    "large.arrow": lambda table: arrow_bytes(with_text_as(table, lambda text: text.cast(pa.large_string()))),
    "views.arrow": lambda table: arrow_bytes(with_text_as(table, lambda text: text.cast(pa.string_view()))),
    "stream.arrow.zst": lambda table: zstd_bytes(arrow_bytes(table)),
    "python.csv": csv_bytes,
    "pyarrow.csv": arrow_csv_bytes,
    "excel.CSV": lambda table: csv_bytes(table, delimiter=";").decode().encode("utf-16"),
    "python.tsv": lambda table: csv_bytes(table, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC),
    "csv.txt": csv_bytes,
    "streams.csv.bz2": lambda table: in_two_streams(bz2.compress, csv_bytes(table)),
    "streams.jsonl.xz": lambda table: in_two_streams(
        lambda part: lzma.compress(part, preset=0), json_lines_bytes(table)
    ),
    "array.json": lambda table: json.dumps(table.to_pylist()).encode(),
    "indented.json.gz": lambda table: gzip.compress(json.dumps(table.to_pylist(), indent=2).encode(), 1),
}
