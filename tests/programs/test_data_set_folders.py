"""A data set's folder stands for the data files of one split."""

import json
import re

import pyarrow as pa
import pytest
import zstd
from jobs import SAMPLE
from tables import datasets_library, json_lines_bytes, parquet_bytes, write_bytes, write_mds
from texts import bert_data, read_documents, refusal


def rows(count):
    return pa.table({"text": ["The owl sang. The fox ran."] * count})


def lay_out(folder, counts):
    """The counts are powers of two, so their sum tells which files were read."""
    for name, count in counts.items():
        write_bytes(folder / name, (json_lines_bytes if ".json" in name else parquet_bytes)(rows(count)))
    return folder


class Encoder:
    def __init__(self, folder):
        self.shards = folder / "shards"
        self.options = ["--tokenizer", SAMPLE / "vocab.txt", "--output", self.shards, "--overwrite"]

    def count(self, *arguments):
        self.printed = bert_data("encode", *arguments, *self.options)
        return len(read_documents(self.shards))

    def refusal(self, *arguments):
        return refusal("encode", *arguments, *self.options)


@pytest.fixture
def encoder(tmp_path):
    return Encoder(tmp_path)


HUB = {
    "data/train-00000-of-00002-4b4b.parquet": 2,
    "data/train-00001-of-00002-77ab.parquet": 4,
    "data/validation_matched-00000-of-00001.parquet": 8,
    "data/validation_mismatched-00000-of-00001.parquet": 16,
    "data/test-00000-of-00001.parquet": 32,
    "data/unsupervised-00000-of-00001.parquet": 64,
}


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        (HUB, {None: 6, "train": 6, "Test": 32, "validation": 24, "validation_matched": 8, "unsupervised": 64}),
        ({"train/0.parquet": 2, "dev/train_station.parquet": 4, "test/a.parquet": 8}, {None: 2, "validation": 4}),
        ({"split=train/a.parquet": 2, "split=test/a.parquet": 4}, {None: 2, "test": 4}),
        ({"c4-train.00000-of-00001.json": 2, "c4-validation.00000-of-00001.json": 4}, {None: 2, "validation": 4}),
        ({"train_r1-00000-of-00001.parquet": 2, "train_r2-00000-of-00001.parquet": 4}, {None: 6, "train_r2": 4}),
        ({"part-0.parquet": 2, "more/b.jsonl": 4, "test.parquet": 8}, {None: 6, "train": 6, "test": 8}),
    ],
    ids=["hub", "folders", "hive", "c4", "rounds", "unnamed"],
)
def test_a_split_is_found_by_its_name(tmp_path, encoder, files, counts):
    folder = lay_out(tmp_path / "test" / "set", files)
    for split, count in counts.items():
        assert encoder.count(folder, *(["--split", split] if split else [])) == count


def test_what_is_not_data_is_left_out(tmp_path, encoder):
    folder = lay_out(tmp_path / "set", {"a.parquet": 2, "b.parquet": 4})
    others = ["README.md", "dataset_infos.json", "load.py", "banner.png", "_SUCCESS", "stats.json", "notes.md"]
    for name in others:
        write_bytes(folder / name, '{"rows": 6}')
    assert encoder.count(folder) == 6 and all(name in encoder.printed for name in others)
    assert "is read as a data set" not in encoder.printed
    for number in range(20):
        write_bytes(folder / f"{number}.py", "pass")
    assert encoder.count(folder) == 6 and re.search("WARNING.*is read as a data set", encoder.printed)


def test_a_missing_split_is_an_error_that_lists_them(tmp_path, encoder):
    message = encoder.refusal(lay_out(tmp_path / "hub", HUB), "--split", "extra")
    assert "has no split 'extra'" in message and "test, train, validation_matched, validation_mismatched" in message
    folder = lay_out(tmp_path / "set", {"test/a.parquet": 2, "val.parquet": 4})
    assert "has no split 'train'. Its splits are: test, val. Choose one with --split" in encoder.refusal(folder)
    assert encoder.count(folder / "test") == encoder.count(folder / "test", "--split", "test") == 2
    assert "has no split 'validation'" in encoder.refusal(folder / "test", "--split", "validation")
    assert "names no folder" in encoder.refusal(folder / "val.parquet", "--split", "test")
    assert "--split is empty" in encoder.refusal(folder, "--split", "")


def card(*configs):
    return f"---\nlicense: mit\nconfigs: {json.dumps(configs)}\n---\n# A data set\n"


def test_a_readme_may_map_the_splits(tmp_path, encoder):
    folder = lay_out(tmp_path / "set", {"a/1/x.jsonl": 2, "a/y.jsonl": 4, "b/x.jsonl": 8, "sample/x.jsonl": 16})
    files = [{"split": "train", "path": "a/**/*.jsonl"}, {"split": "test", "path": ["b/*"]}]
    sample = {"config_name": "sample", "data_files": "sample/*"}
    write_bytes(folder / "README.md", card(sample, {"config_name": "default", "data_files": files}))
    assert encoder.count(folder) == 6 and encoder.count(folder, "--split", "test") == 8
    write_bytes(folder / "README.md", card(sample, {"config_name": "whole", "data_files": files}))
    assert encoder.count(folder) == 22 and re.search("WARNING.*all 2 subsets", encoder.printed)


def test_a_saved_data_set_gives_its_listed_files_and_no_cache(tmp_path, encoder):
    datasets, folder = datasets_library(), tmp_path / "saved"
    splits = {name: datasets.Dataset(rows(count)) for name, count in (("train", 4), ("test", 8), ("extra", 16))}
    datasets.DatasetDict(splits).save_to_disk(str(folder), num_shards=dict.fromkeys(splits, 2))
    datasets.load_from_disk(str(folder)).map(lambda row: {"text": row["text"].upper()})
    assert list(folder.glob("train/cache-*.arrow"))
    assert encoder.count(folder) == encoder.count(folder / "train") == 4
    assert encoder.count(folder, "--split", "extra") == 16 and encoder.count(folder / "test") == 8
    assert "Its splits are: extra, test, train" in encoder.refusal(folder, "--split", "validation")
    (folder / "train" / "data-00001-of-00002.arrow").unlink()
    assert "data-00001-of-00002.arrow is missing" in encoder.refusal(folder)


def test_an_mds_folder_gives_each_shard_once(tmp_path, encoder):
    folder = tmp_path / "mds"
    for name, count in (("train/0", 2), ("train/1", 4), ("val", 8)):
        write_mds(folder / name, rows(count).to_pylist(), {"text": "str"}, compression="zstd")
    # Training with mosaicml-streaming unpacks a shard beside itself, and merge_index lists all of them again.
    packed = folder / "train/0/shard.00000.mds.zstd"
    packed.with_suffix("").write_bytes(zstd.decompress(packed.read_bytes()))
    merged = []
    for part in "01":
        text = (folder / "train" / part / "index.json").read_text().replace('"shard.', f'"{part}/shard.')
        merged += json.loads(text)["shards"]
    write_bytes(folder / "train/index.json", json.dumps({"version": 2, "shards": merged}))
    write_bytes(folder / "train/num_tokens.json", "[1, 2]")
    assert encoder.count(folder) == 6 and encoder.count(folder, "--split", "validation") == 8
    assert encoder.count(packed) == 2
