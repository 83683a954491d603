"""bert_data reads the same documents from a table of any format, and refuses a damaged one."""

import json
import random
import re
import shutil

import pyarrow as pa
import pytest
from jobs import BUILD, SAMPLE, contents, fault, run_command
from tables import FILES, datasets_library, json_lines_bytes, write_bytes, write_mds, write_parquet
from texts import PROGRAM, bert_data, make_documents, read_documents, refusal

TEXTS = [" ".join(document[:2]) + "\n" + " ".join(document[2:]) for document in make_documents(900)]  # two chunks
TEXTS[1] = 'She said: "a, b; c\td" and left.\r\n\r\n  "Then," 東京 {said} \\ [nothing].\n'
TABLE = pa.table({"id": range(len(TEXTS)), "text": TEXTS, "source": ["a, b"] * len(TEXTS)})
MDS_COLUMNS = {"id": "int", "text": "str", "source": "str"}
# The second reads white space, so its shards show any change to a document.
TOKENIZERS = {"wordpiece": SAMPLE / "vocab.txt", "bpe": SAMPLE / "bpe" / "tokenizer"}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    path = write_bytes(folder / "all.jsonl", json_lines_bytes(TABLE))
    for name, tokenizer in TOKENIZERS.items():
        bert_data("encode", path, "--tokenizer", tokenizer, "--output", folder / name)
        assert len(read_documents(folder / name)) == len(TEXTS)
    return folder


@pytest.fixture
def into(tmp_path):
    return ["--tokenizer", TOKENIZERS["bpe"], "--output", tmp_path / "shards", "--overwrite"]


def assert_gives_clean_shards(clean, folder, *arguments, **options):
    for name, tokenizer in TOKENIZERS.items():
        bert_data("encode", *arguments, "--tokenizer", tokenizer, "--output", folder / name, **options)
        assert contents(folder / name) == contents(clean / name)


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_shards(tmp_path, clean, name):
    assert_gives_clean_shards(clean, tmp_path, write_bytes(tmp_path / name, FILES[name](TABLE)))


@pytest.mark.parametrize("name", ["many groups.parquet", "one group.parquet", "stream.arrow", "python.csv"])
def test_and_on_any_number_of_ranks(tmp_path, clean, into, name):
    bert_data("encode", write_bytes(tmp_path / name, FILES[name](TABLE)), *into, "--threads", 2, ranks=3)
    assert contents(tmp_path / "shards") == contents(clean / "bpe")


@pytest.mark.parametrize("compression", [None, "zstd", "zstd:9", "gz", "bz2", "br", "snappy"])
def test_and_so_does_mds(tmp_path, clean, compression):
    options = {"compression": compression, "size_limit": 100_000, "hashes": ["sha1", "xxh3_64", "xxh64"]}
    folder = write_mds(tmp_path / "mds", TABLE.to_pylist(), MDS_COLUMNS, **options)
    assert len(list(folder.iterdir())) > 3
    assert_gives_clean_shards(clean, tmp_path, folder)


@pytest.mark.parametrize("method", ["to_parquet", "to_csv", "to_json", "save_to_disk"])
def test_and_what_datasets_writes(tmp_path, clean, method):
    path = tmp_path / {"to_parquet": "a.parquet", "to_csv": "a.csv", "to_json": "a.json", "save_to_disk": "a"}[method]
    getattr(datasets_library().Dataset(TABLE), method)(str(path))
    assert_gives_clean_shards(clean, tmp_path, path)


def piped(path, *arguments, ranks=None, status=0):
    launcher = ["mpiexec", "-np", ranks] if ranks else []
    return run_command(["bash", "-c", 'cat "$0" | "$@"', path, *launcher, PROGRAM, *arguments], status)


@pytest.mark.parametrize(
    ("name", "ranks"), [("snappy.parquet", None), ("python.csv", None), ("streams.jsonl.xz", None), ("stream.arrow", 2)]
)
def test_and_standard_input(tmp_path, clean, into, name, ranks):
    piped(write_bytes(tmp_path / name, FILES[name](TABLE)), "encode", "-", *into, ranks=ranks)
    assert contents(tmp_path / "shards") == contents(clean / "bpe")
    assert not (tmp_path / "shards" / ".working").exists()


def test_a_fault_in_standard_input_names_it(tmp_path, into):
    path = write_bytes(tmp_path / "a", '{"text": "One."}\n{"text": "Tw')
    assert "/dev/stdin line 2: it is not valid JSON" in piped(path, "encode", "-", *into, status=2)
    assert "holds no text" in refusal("encode", "-", *into)
    assert not (tmp_path / "shards").exists()


def test_a_vocabulary_is_the_same_too(tmp_path, clean):
    path = write_bytes(tmp_path / "a.parquet", FILES["many groups.parquet"](TABLE))
    for name, source in (("json", clean / "all.jsonl"), ("parquet", path), ("piped", "-")):
        piped(path if source == "-" else "/dev/null", "vocab", source, "--output", tmp_path / name, "--size", 300)
    assert contents(tmp_path / "json") == contents(tmp_path / "parquet") == contents(tmp_path / "piped")


def test_a_json_array_on_one_line_may_exceed_the_limit_for_a_line(tmp_path, clean, into):
    rows = [row | {"filler": "x" * 20_000} for row in TABLE.to_pylist()]
    bert_data("encode", write_bytes(tmp_path / "a.json", json.dumps(rows)), *into)
    assert contents(tmp_path / "shards") == contents(clean / "bpe")


@pytest.mark.parametrize("name", ["snappy.parquet", "dictionary.arrow", "array.json", "streams.jsonl.xz"])
def test_null_and_empty_rows_are_counted(tmp_path, clean, into, name):
    table = pa.table({"text": [None, *TEXTS[:500], "", None, " \n", *TEXTS[500:], None]})
    printed = bert_data("encode", write_bytes(tmp_path / name, FILES[name](table)), *into)
    assert f"left out 3 null rows and 2 empty rows of the {len(TEXTS) + 5} rows, first in {tmp_path / name}" in printed
    assert contents(tmp_path / "shards") == contents(clean / "bpe")


@pytest.mark.parametrize("name", ["snappy.parquet", "file.arrow", "python.csv", "array.json", "mds"])
def test_a_wrong_column_is_an_error_that_lists_them(tmp_path, clean, into, name):
    path = tmp_path / name
    write_mds(path, TABLE.to_pylist(), MDS_COLUMNS) if name == "mds" else write_bytes(path, FILES[name](TABLE))
    for field in ["body"] if name == "python.csv" else ["body", "id"]:
        message = refusal("encode", path, *into, "--text-field", field)
        assert str(path) in message and f"'{field}'" in message
        assert all(column in message.split("it has: ")[1] for column in TABLE.column_names)
    bert_data("encode", path, *into, "--text-field", "TEXT")
    assert contents(tmp_path / "shards") == contents(clean / "bpe")


def test_a_tsv_with_no_header_loses_no_row_in_silence(tmp_path, into):
    path = write_bytes(tmp_path / "collection.tsv", "".join(f'{i}\t"Owl {i}" sang. It left.\n' for i in range(5)))
    assert "pass --no-header and --text-field NUMBER" in refusal("encode", path, *into)
    assert re.search("WARNING.*first row read as a header", bert_data("encode", path, *into, "--text-field", 2))
    assert "header" not in bert_data("encode", path, *into, "--text-field", 2, "--no-header").replace(str(tmp_path), "")
    assert len(read_documents(tmp_path / "shards")) == 5


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@pytest.mark.parametrize(
    ("layout", "sentences"), [(None, [3, 3]), ("sentences", [2, 2]), ("paragraphs", [2, 2]), ("lines", [2, 1, 2, 1])]
)
def test_a_layout_applies_to_the_lines_within_a_row(tmp_path, tokenizer, layout, sentences):
    path = write_parquet(tmp_path / "a.parquet", {"text": ["The owl sang. The fox and\nthe hare ran"] * 2})
    options = ["--layout", layout] if layout else []
    bert_data("encode", path, "--tokenizer", TOKENIZERS[tokenizer], "--output", tmp_path / "shards", *options)
    assert [len(document) for document in read_documents(tmp_path / "shards")] == sentences


def test_source_code_that_starts_as_an_array_is_still_a_document(tmp_path, into):
    for name in ("a.py", "rows.snap"):
        write_bytes(tmp_path / "code" / name, '[{"text": "a"}, {"text": "b"}, {"text": "c"}]\n')
    bert_data("encode", tmp_path / "code", *into)
    assert len(read_documents(tmp_path / "shards")) == 2


def test_only_the_needed_column_of_parquet_is_read(tmp_path, clean, into):
    data = bytearray(FILES["checked.parquet"](TABLE))
    data[4:200] = bytes(196)  # the first column's first page
    data[4] = 0x15
    bert_data("encode", write_bytes(tmp_path / "a.parquet", data), *into)
    assert contents(tmp_path / "shards") == contents(clean / "bpe")
    assert "damaged" in refusal("encode", tmp_path / "a.parquet", *into, "--ids-field", "id")


def cut(share):
    return lambda data: data[: int(share * len(data))]


def overwritten(data):
    return data[: len(data) // 2] + b"\xff" * 300 + data[len(data) // 2 + 300 :]


def zeroed(data):
    return data[: len(data) // 2] + bytes(4096) + data[len(data) // 2 + 4096 :]


def inside_quotes(data):
    return data[: data.index(b'"a, b"', len(data) // 2) + 3]


def between_batches(data):
    return data[: data.index(b"\xff" * 4, len(data) // 2)]


DAMAGE = [
    *((name, cut(0.6)) for name in FILES if not re.search(r"(?i)(csv|tsv|txt)$", name)),
    *((name, cut(0)) for name in ("snappy.parquet", "file.arrow")),
    *((name, overwritten) for name in FILES if re.search(r"(parquet|arrow|feather|gz|xz|bz2)$", name)),
    *((name, zeroed) for name in ("checked.parquet", "python.csv", "python.tsv", "array.json")),
    ("stream.arrow", between_batches),
    ("stream.arrow", lambda data: data + data),
    ("python.csv", inside_quotes),
    ("python.tsv", inside_quotes),
    ("python.csv", lambda data: data[: data.index(b"\r\n500,") + 5]),
    ("array.json", lambda data: data[:-1]),
]


@pytest.mark.parametrize(("name", "damage"), DAMAGE, ids=lambda value: getattr(value, "__name__", value))
def test_a_damaged_file_is_refused_by_name_and_earlier_output_stays(tmp_path, clean, into, name, damage):
    shutil.copytree(clean / "bpe", tmp_path / "shards")
    path = write_bytes(tmp_path / name, damage(FILES[name](TABLE)))
    assert str(path) in refusal("encode", clean / "all.jsonl", path, *into)
    assert contents(tmp_path / "shards") == contents(clean / "bpe")


@pytest.mark.parametrize(
    ("options", "name", "damage"),
    [
        *(({}, "shard.00001.mds", damage) for damage in (cut(0), cut(0.001), cut(0.6), overwritten, zeroed)),
        ({}, "shard.00001.mds", lambda data: data + b"more"),
        ({}, "shard.00001.mds", None),
        ({}, "index.json", cut(0.5)),
        ({"hashes": ["xxh64"]}, "shard.00001.mds", lambda data: data[:-9] + b"x" + data[-8:]),
        ({"hashes": ["xxh3_64"]}, "shard.00001.mds", lambda data: data[:-9] + b"x" + data[-8:]),
        *(({"compression": kind}, f"shard.00001.mds.{kind}", cut(0.6)) for kind in ("zstd", "gz", "br", "snappy")),
    ],
)
def test_and_so_is_a_damaged_mds_folder(tmp_path, clean, into, options, name, damage):
    shutil.copytree(clean / "bpe", tmp_path / "shards")
    path = write_mds(tmp_path / "mds", TABLE.to_pylist(), MDS_COLUMNS, size_limit=100_000, **options) / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert str(path) in refusal("encode", path.parent, *into)
    assert contents(tmp_path / "shards") == contents(clean / "bpe")


@pytest.mark.parametrize("name", ["snappy.parquet", "stream.arrow", "file.arrow"])
def test_no_changed_byte_crashes_the_reader(tmp_path, into, name):
    data, rng = FILES[name](TABLE.slice(0, 3)), random.Random(0)
    for _ in range(15):
        changed = bytearray(data)
        changed[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        printed = bert_data("encode", write_bytes(tmp_path / name, changed), *into, status=(0, 2))
        assert "ERROR" not in printed or name in printed


def test_a_fault_of_the_file_system_is_not_called_damage(tmp_path, clean, into):
    path = write_bytes(tmp_path / "a.parquet", FILES["many groups.parquet"](TABLE))
    bert_data("encode", path, *into, environment=fault("pread", "a.parquet", 40, 1, mark=tmp_path / "struck", errno=5))
    assert (tmp_path / "struck").exists() and contents(tmp_path / "shards") == contents(clean / "bpe")
    message = refusal("encode", path, *into, environment=fault("pread", "a.parquet", 40, errno=5), status=1)
    assert "Input/output error" in message and "damaged" not in message


def test_a_build_without_arrow_says_what_to_install_and_reads_the_rest(tmp_path, clean, into):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(PROGRAM, tmp_path / "bin")
    path = write_bytes(tmp_path / "a.parquet", FILES["snappy.parquet"](TABLE))
    printed = run_command([program, "encode", path, *into], status=2)
    assert f"{path} needs Apache Arrow" in printed and "scripts/build.sh" in printed
    run_command([program, "encode", write_bytes(tmp_path / "a.csv", FILES["python.csv"](TABLE)), *into])
    assert contents(tmp_path / "shards") == contents(clean / "bpe")


def test_an_installed_program_has_its_own_arrow(tmp_path, clean, into):
    run_command(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"])
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    assert "/wheels/" not in run_command(["ldd", prefix / "lib/libbert_arrow.so"])
    path = write_bytes(tmp_path / "a.parquet", FILES["snappy.parquet"](TABLE))
    run_command([prefix / "bin/bert_data", "encode", path, *into])
    assert contents(tmp_path / "shards") == contents(clean / "bpe")
    shutil.rmtree(prefix)
