"""JSON that is too deep and files that are too large are refused, by every reader."""

import json
import shutil

import pytest
import zstd
from jobs import PROGRAM, SAMPLE, Job, run_command
from texts import bert_data

DEEP = "[" * 200_000 + "]" * 200_000
TOO_DEEP = "nested over 256 levels deep"


def finetuning(folder, task, data):
    model = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    config = {"task": task, "tokenizer": str(SAMPLE / "vocab.txt"), "model": model, "device": "cpu", "threads": 1}
    return Job(folder, config | {"train_data": str(data), "steps": 1})


@pytest.mark.parametrize(
    ("task", "template"),
    [
        ("classification", '{"x": DEEP, "text": "owl", "label": 1}'),
        ("squad", '{"version": DEEP, "data": []}'),
        ("squad", '{"id": 1, "context": "owl", "question": "who"}\n{"is_impossible": DEEP}'),
    ],
)
def test_deep_fine_tuning_data(tmp_path, task, template):
    (tmp_path / "data.json").write_text(template.replace("DEEP", DEEP))
    assert TOO_DEEP in finetuning(tmp_path, task, tmp_path / "data.json").error()


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "added_tokens.json"])
def test_deep_tokenizer_files(tmp_path, name):
    shutil.copy(SAMPLE / "vocab.txt", tmp_path)
    (tmp_path / name).write_text(f'{{"added_tokens_decoder": {DEEP}, "model": {DEEP}}}')
    tokenizer = tmp_path / name if name == "tokenizer.json" else tmp_path
    assert TOO_DEEP in bert_data("tokenize", "--tokenizer", tokenizer, status=2)


def test_deep_configs(tmp_path):
    (tmp_path / "config.json").write_text(f'{{"architectures": {DEEP}}}')
    assert TOO_DEEP in Job(tmp_path).error(f"model={tmp_path / 'config.json'}")
    (tmp_path / "deep.yaml").write_text(f"seed: {DEEP}")
    assert "deep.yaml line 1" in run_command([PROGRAM, tmp_path / "deep.yaml"], status=2)
    assert "argument 'seed=[[" in Job(tmp_path).error("seed=" + "[" * 50_000 + "]" * 50_000)


def test_a_corpus_may_have_nan_but_no_deep_field(tmp_path):
    def encode(name, unused, status=0):
        record = f'{{"x": {unused}, "text": {json.dumps("The owl said: NaN. The fox ran.")}}}\n'
        (tmp_path / f"{name}.jsonl").write_text(record * 3)
        options = ["--tokenizer", SAMPLE / "vocab.txt", "--output", tmp_path / name]
        return bert_data("encode", tmp_path / f"{name}.jsonl", *options, status=status)

    encode("clean", "null")
    encode("nan", "[NaN, Infinity, -Infinity]")
    clean, nan = (
        bert_data("inspect", tmp_path / name).split("documents:", 1)[1].split("[")[0] for name in ("clean", "nan")
    )
    assert nan == clean and "tokens: " in nan
    assert TOO_DEEP in encode("deep", DEEP, status=2)


@pytest.mark.parametrize("task", ["classification", "squad", "multi_label", "token_classification"])
def test_a_huge_file_is_refused_before_it_is_read(tmp_path, task):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(3 << 30)
    job = finetuning(tmp_path, task, tmp_path / "huge.csv")
    with_little_memory = ["bash", "-c", 'ulimit -d 1000000 && exec "$@"', "-", *job.command()]
    assert "the limit for this kind of file" in run_command(with_little_memory, status=2)


@pytest.mark.parametrize("task", ["classification", "squad"])
def test_a_compressed_file_has_the_same_limit(tmp_path, task):
    with (tmp_path / "data.zst").open("wb") as file:
        file.write(zstd.compress(b"text,label\n"))
        file.write(zstd.compress(b"owl " * (1 << 20) + b",1\n") * 520)
    assert "the limit for this kind of file" in finetuning(tmp_path, task, tmp_path / "data.zst").error()


@pytest.mark.parametrize(
    ("task", "header"), [("multi_label", b"text,labels"), ("token_classification", b"tokens,tags")]
)
def test_lists_of_labels_count_towards_the_limit(tmp_path, task, header):
    with (tmp_path / "data.csv.zst").open("wb") as file:
        file.write(zstd.compress(header + b"\n"))
        file.write(zstd.compress(b"owl," + b"bird" * (1 << 20) + b"\n") * 520)
    assert "the limit for this kind of file" in finetuning(tmp_path, task, tmp_path / "data.csv.zst").error()
