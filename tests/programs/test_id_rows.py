"""bert_data on rows that are already ids, and on LDDL's pairs."""

import io
import json
import random
import re

import h5py
import numpy as np
import pyarrow as pa
import pytest
from jobs import SAMPLE, Job, contents
from tables import FILES, write_bytes, write_mds, write_parquet
from texts import bert_data, read_documents, refusal, tokenize

VOCABULARY = SAMPLE / "vocab.txt"
TOKENS = VOCABULARY.read_text().splitlines()
PAD, CLS, SEP, MASK = (TOKENS.index(token) for token in ("[PAD]", "[CLS]", "[SEP]", "[MASK]"))
TEXTS = (SAMPLE / "field_guide.txt").read_text().splitlines()[:20]


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    return tokenize(tmp_path_factory.mktemp("ids"), TEXTS, "--tokenizer", VOCABULARY)


@pytest.fixture
def into(tmp_path):
    return ["--tokenizer", VOCABULARY, "--output", tmp_path / "shards", "--overwrite"]


def joined(folder):
    return [sum(document, []) for document in read_documents(folder)]


def write_table(name, kind):
    return lambda path, rows: write_bytes(path, FILES[name](pa.table({"input_ids": pa.array(rows, kind)})))


def write_arrays(encoding, convert):
    return lambda path, rows: write_mds(path, [{"input_ids": convert(row)} for row in rows], {"input_ids": encoding})


def write_lines(path, lines):
    return write_bytes(path, "".join(line + "\n" for line in lines))


WRITERS = {
    "parquet": write_table("snappy.parquet", pa.list_(pa.int32())),
    "parquet of uint16": write_table("many groups.parquet", pa.list_(pa.uint16())),
    "arrow": write_table("stream.arrow", pa.large_list(pa.int64())),
    "json lines": write_table("streams.jsonl.xz", pa.list_(pa.int32())),
    "json array": write_table("array.json", pa.list_(pa.int32())),
    "csv": write_table("python.csv", pa.list_(pa.int32())),
    "spaces": lambda path, rows: write_lines(path, ["input_ids", *(" ".join(map(str, row)) for row in rows)]),
    "mds": write_arrays("ndarray", lambda row: np.array(row, np.int16)),
    "mds of one type": write_arrays("ndarray:uint16", lambda row: np.array([row], np.uint16)),
    "mds of bytes": write_arrays("bytes", lambda row: np.array(row, np.int64).tobytes()),
    "mds of json": write_arrays("json", list),
}


@pytest.mark.parametrize("form", WRITERS)
def test_ids_become_the_documents_of_their_text(tmp_path, ids, into, form):
    path = WRITERS[form](tmp_path / "ids", [[CLS, *row, SEP, PAD, PAD] for row in ids])
    assert "seem to be" not in bert_data("encode", path, "--ids-field", "input_ids", *into)
    assert joined(tmp_path / "shards") == ids
    assert [len(document) for document in read_documents(tmp_path / "shards")] == [text.count(".") for text in TEXTS]


@pytest.mark.parametrize("form", ["fixed lists", "fixed arrays"])
def test_packed_rows_part_at_their_separators(tmp_path, ids, into, form):
    width = max(map(len, ids)) * 2 + 4
    rows = [([CLS, *a, SEP, CLS, *b, SEP] + [PAD] * width)[:width] for a, b in zip(ids[::2], ids[1::2], strict=True)]
    write = write_table("file.arrow", pa.list_(pa.int32(), width))
    if form == "fixed arrays":
        write = write_arrays(f"ndarray:int32:{width}", lambda row: np.array(row, np.int32))
    bert_data("encode", write(tmp_path / "ids", rows), "--ids-field", "input_ids", *into)
    assert joined(tmp_path / "shards") == ids


def test_they_train_with_a_sentence_task(tmp_path, ids, into):
    bert_data("encode", write_parquet(tmp_path / "a.parquet", {"ids": ids}), "--ids-field", "ids", *into)
    job = job_on(tmp_path)
    job.run()
    assert all(step["nsp_loss"] > 0 for step in job.steps())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([5, len(TOKENS)], f"row 1: 'ids' holds the id {len(TOKENS)}, outside the vocabulary of {len(TOKENS)}"),
        ([5, -100], "row 1: 'ids' holds the id -100"),
        ([5, None], "row 1: its field 'ids' holds list<"),
    ],
)
def test_what_is_no_id_is_refused_with_its_row(tmp_path, into, row, message):
    path = write_parquet(tmp_path / "a.parquet", {"ids": [[5, 6], row], "text": ["a", "b"]})
    assert f"{path} {message}" in refusal("encode", path, "--ids-field", "ids", *into)
    assert "a list of whole numbers" in refusal("encode", path, "--ids-field", "text", *into)


def test_a_table_of_ids_points_to_the_option(tmp_path, ids, into):
    assert "--ids-field" in refusal("encode", write_parquet(tmp_path / "a.parquet", {"input_ids": ids}), *into)


@pytest.mark.parametrize(
    ("others", "sign"),
    [
        ([f"w{i}" for i in range(10_000)], "next to no full stops"),
        ([f"##{i}" if i % 2 else f"w{i}" for i in range(len(TOKENS))], "gives back only"),
    ],
)
def test_another_tokenizer_s_ids_are_noticed(tmp_path, ids, others, sign):
    """They are all within the other vocabulary's size."""
    vocabulary = write_lines(tmp_path / "vocab.txt", [*others, "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "."])
    into = ["--tokenizer", vocabulary, "--output", tmp_path / "shards"]
    path = write_parquet(tmp_path / "a.parquet", {"bare": ids, "ids": [[CLS, *row] for row in ids]})
    assert f"every row starts with {CLS}" in refusal("encode", path, "--ids-field", "ids", *into)
    assert re.search(f"WARNING.*do not seem to be.*{sign}", bert_data("encode", path, "--ids-field", "bare", *into))


def test_masked_ids_get_a_warning(tmp_path, ids, into):
    path = write_parquet(tmp_path / "a.parquet", {"ids": [[*row, *[MASK] * 20] for row in ids]})
    assert re.search("WARNING.*already masked", bert_data("encode", path, "--ids-field", "ids", *into))


def job_on(folder, **phase):
    job = Job(folder)
    job.config["phases"] = [job.config["phases"][0] | {"train_data": str(folder / "shards")} | phase]
    del job.config["phases"][0]["eval_data"]
    return job


def npy(values):
    sink = io.BytesIO()
    np.save(sink, np.array(values, np.uint16))
    return sink.getvalue()


def lddl_rows(ids, is_masked):
    """Rows as LDDL writes them, each with the sequence that LDDL's own loader makes of it."""
    rng, rows = random.Random(0), []
    for first, second in zip(ids, ids[1:], strict=False):
        a, b = first[: rng.randint(3, 14)], second[: rng.randint(3, 15)]
        sequence = [CLS, *a, SEP, *b, SEP]
        row = {"is_random_next": rng.random() < 0.5, "num_tokens": len(sequence)}
        if is_masked:
            positions = [1, len(a), len(a) + 2, len(sequence) - 2][: rng.randint(1, 4)]
            labels = " ".join(TOKENS[sequence[position]] for position in positions)
            row |= {"masked_lm_positions": npy(positions), "masked_lm_labels": labels}
            sequence = [MASK if place in positions else id for place, id in enumerate(sequence)]
        pieces = [TOKENS[id] for id in sequence]
        rows.append(({"A": " ".join(pieces[1 : len(a) + 1]), "B": " ".join(pieces[len(a) + 2 : -1])} | row, sequence))
    return rows


def write_lddl(folder, rows):
    for number, part in enumerate((rows[:8], rows[8:])):
        write_parquet(folder / f"shard-0.parquet_{number}", pa.Table.from_pylist([row for row, _ in part]))
    write_bytes(folder / ".num_samples.json", json.dumps({"shard-0.parquet_0": 8}))
    return folder


@pytest.mark.parametrize("is_masked", [False, True])
def test_lddl_s_pairs_are_kept_and_train(tmp_path, ids, into, is_masked):
    rows = lddl_rows(ids, is_masked)
    folder = write_lddl(tmp_path / "lddl", rows)
    assert f"{len(rows)} pairs" in bert_data("encode", folder, *into)
    stored = []
    for path in sorted((tmp_path / "shards").glob("*.hdf5")):
        with h5py.File(path) as shard:
            stored += [{name: shard[name][i].tolist() for name in shard} for i in range(len(shard["input_ids"]))]
    for ours, (row, sequence) in zip(stored, rows, strict=True):
        padding, first = [0] * (len(ours["input_ids"]) - len(sequence)), len(row["A"].split()) + 2
        assert ours["input_ids"] == sequence + padding and ours["input_mask"] == [1] * len(sequence) + padding
        assert ours["segment_ids"] == [0] * first + [1] * (len(sequence) - first) + padding
        assert ours["next_sentence_labels"] == row["is_random_next"]
        if is_masked:
            positions = np.load(io.BytesIO(row["masked_lm_positions"])).tolist()
            assert [place for place in ours["masked_lm_positions"] if place] == positions
            assert " ".join(TOKENS[id] for id in ours["masked_lm_ids"][: len(positions)]) == row["masked_lm_labels"]
    before = contents(tmp_path / "shards")
    bert_data("encode", folder, *into, ranks=2)
    assert contents(tmp_path / "shards") == before and "faults: 0" in bert_data("inspect", tmp_path / "shards")

    job = job_on(tmp_path, global_batch_size=len(rows))
    assert f"{len(rows)} sequences" in job.run()
    assert all(step["nsp_loss"] > 0 and step["mlm_loss"] > 0 for step in job.steps())
    job.config["tokenizer"] = str(write_lines(tmp_path / "vocab.txt", [*TOKENS[:-2], TOKENS[-1], TOKENS[-2]]))
    job.output = tmp_path / "other"
    assert "was made with another vocabulary" in job.error()


def test_unmasked_pairs_keep_their_labels_as_they_are_masked(tmp_path, ids, into):
    """Here B tells the label, which a model learns only if both reach it."""
    rows = lddl_rows(ids, False)
    for row, _ in rows:
        row["B"] = "bear bear bear" if row["is_random_next"] else "cave cave cave"
    bert_data("encode", write_lddl(tmp_path / "lddl", rows), *into)
    job = job_on(tmp_path, steps=60, global_batch_size=len(rows))
    job.config["optimizer"] = {"name": "adamw"}
    job.config["phases"][0]["eval_data"] = str(tmp_path / "shards")
    job.run()
    evaluation = job.evaluations()[-1]
    assert job.steps()[0]["nsp_loss"] > 0.5 and evaluation["eval_nsp_accuracy"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"B": "the qqqq"}, "B has the piece 'qqqq'"),
        ({"A": None}, "A holds no text"),
        ({"is_random_next": None}, "is_random_next is neither"),
        ({"masked_lm_positions": npy([99]), "masked_lm_labels": "the"}, "masked_lm_positions holds 99"),
        ({"masked_lm_positions": npy([1, 2]), "masked_lm_labels": "the"}, "masked_lm_positions is no array of 1"),
    ],
)
def test_a_faulty_pair_is_refused_with_its_row(tmp_path, ids, into, change, message):
    rows = lddl_rows(ids, True)
    rows[10][0].update(change)
    assert f"parquet_1 row 2: {message}" in refusal("encode", write_lddl(tmp_path / "lddl", rows), *into)
    assert not (tmp_path / "shards").exists()


def test_options_that_need_documents_are_refused_for_pairs(tmp_path, ids, into):
    folder = write_lddl(tmp_path / "lddl", lddl_rows(ids, False))
    assert "cannot apply" in refusal("encode", folder, *into, "--holdout", 0.1)


def test_training_on_the_parquet_itself_points_to_the_command(tmp_path, ids):
    folder = write_lddl(tmp_path / "lddl", lddl_rows(ids, False))
    for path in (folder, folder / "shard-0.parquet_0"):
        assert "bert_data encode" in job_on(tmp_path, train_data=str(path)).error()
