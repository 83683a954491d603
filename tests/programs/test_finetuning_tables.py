"""bert_finetune reads the same examples from a table of any format, or from a data set's folder."""

import json

import pyarrow as pa
import pytest
from jobs import SAMPLE, Job, contents, run_command, warnings
from tables import FILES, datasets_library, json_lines_bytes, write_bytes, write_mds, write_parquet

WORDS = [token for token in (SAMPLE / "vocab.txt").read_text().split() if token.isalpha()]
TEXTS = [f"{WORDS[i]}, {WORDS[3 * i]}\n{WORDS[5 * i % 97]}" for i in range(24)]
TABLE = pa.table({"idx": range(24), "text": TEXTS, "label": [0, 1] * 12})
NAMES = ["not_equivalent", "equivalent", "unsure"]  # not in sorted order, and the last has no row


def make_job(folder, data, **keys):
    model = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    config = {"task": "classification", "tokenizer": str(SAMPLE / "vocab.txt"), "model": model, "device": "cpu"}
    config |= {"threads": 1, "self_check": False, "train_data": str(data), "eval_data": str(data)}
    return Job(folder, config | {"sequence_length": 32, "global_batch_size": 8, "steps": 2} | keys)


def outcome(job):
    return contents(job.output / "model"), job.written("predictions.json"), job.written("results.json")


def finished(folder, data, **keys):
    job = make_job(folder, data, **keys)
    job.printed = job.run()
    return job


def classes(job):
    return list(job.written("model/config.json")["id2label"].values())


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    return finished(folder, write_bytes(folder / "rows.jsonl", json_lines_bytes(TABLE)))


@pytest.mark.parametrize(
    "name",
    ["dictionary.parquet", "stream.arrow", "lz4.feather", "excel.CSV", "streams.csv.bz2", "indented.json.gz", "mds"],
)
def test_every_format_gives_the_same_model(tmp_path, clean, name):
    if name == "mds":
        write_mds(tmp_path / name, TABLE.to_pylist(), {"idx": "uint8", "text": "str", "label": "int"})
    else:
        write_bytes(tmp_path / name, FILES[name](TABLE))
    assert outcome(finished(tmp_path, tmp_path / name)) == outcome(clean)


def test_a_pipe_is_still_read(tmp_path, clean):
    path = write_bytes(tmp_path / "a.tsv", FILES["python.tsv"](TABLE))
    job = make_job(tmp_path, path)
    run_command(["bash", "-c", '"$@" train_data=<(cat "$0")', path, *job.command()])
    assert outcome(job) == outcome(clean)


def test_scores_keep_their_digits(tmp_path):
    scores = [0.1, 2.5, 3.0, 4.2] * 6
    lines = write_bytes(tmp_path / "a.jsonl", json_lines_bytes(pa.table({"text": TEXTS, "label": scores})))
    parquet = write_parquet(tmp_path / "a.parquet", {"text": TEXTS, "label": pa.array(scores, pa.float32())})
    assert outcome(finished(tmp_path / "json", lines)) == outcome(finished(tmp_path / "parquet", parquet))


def test_a_column_that_is_missing_or_no_text_is_an_error_that_lists_them(tmp_path):
    job = make_job(tmp_path, write_parquet(tmp_path / "a.parquet", TABLE))
    for key in ("text_columns=body", "text_columns=idx", "label_column=class"):
        assert "idx (int64), text (string), label (int64)" in job.error(key)


def named(labels, names=NAMES):
    datasets = datasets_library()
    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=names)})
    return datasets.Dataset.from_dict({"text": TEXTS[: len(labels)], "label": labels}, features=features)


SPLITS = {"train": [0, 1, 1, -1] * 6, "validation": [1, 0, 1, 0, 2], "test": [-1] * 3}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    splits = {name: named(labels) for name, labels in SPLITS.items()}
    datasets_library().DatasetDict(splits).save_to_disk(str(folder / "set"))
    return finished(folder, folder / "set")


def test_a_folder_gives_its_splits_and_its_class_names(tmp_path, saved):
    assert classes(saved) == NAMES and ": 18 sequences" in saved.printed and not warnings(saved.printed)
    predictions = saved.written("predictions.json")
    right = [name == NAMES[label] for name, label in zip(predictions, SPLITS["validation"], strict=True)]
    assert saved.written("results.json")["accuracy"] == pytest.approx(sum(right) / 5)
    for split, labels in SPLITS.items():
        named(labels).to_parquet(str(tmp_path / "hub" / f"{split}-00000-of-00001.parquet"))
    write_bytes(tmp_path / "hub" / "README.md", "# A data set\n")
    assert outcome(finished(tmp_path, tmp_path / "hub")) == outcome(saved)


@pytest.mark.parametrize("spelling", [int, lambda label: NAMES[label] if label >= 0 else label], ids=["number", "name"])
def test_a_readme_may_name_the_classes(tmp_path, saved, spelling):
    for split, labels in SPLITS.items():
        table = pa.table({"text": TEXTS[: len(labels)], "label": [str(spelling(label)) for label in labels]})
        write_bytes(tmp_path / "hub" / f"{split}.csv", FILES["python.csv"](table))
    label = {"name": "label", "dtype": {"class_label": {"names": dict(enumerate(NAMES))}}}
    info = json.dumps({"features": [{"name": "text", "dtype": "string"}, label]})
    write_bytes(tmp_path / "hub" / "README.md", f"---\ndataset_info: {info}\n---\n")
    assert outcome(finished(tmp_path, tmp_path / "hub")) == outcome(saved)


def scoring(job, folder, data, **keys):
    config = {key: value for key, value in job.config.items() if key not in ("steps", "model", "tokenizer")}
    return Job(folder, config | {"init_from": str(job.output / "model"), "eval_data": str(data), "epochs": 0} | keys)


def test_another_split_can_be_named(tmp_path, saved):
    job = scoring(saved, tmp_path, saved.config["eval_data"])
    assert "Its splits are: test, train, validation. Choose one with eval_split" in job.error("eval_split=extra")
    job.run("eval_split=test")
    assert len(job.written("predictions.json")) == 3


@pytest.mark.parametrize(
    ("names", "labels", "warning"),
    [
        (["UNSURE", "Equivalent", "Not_equivalent"], [1, 2, 1, 2, 0], None),
        (["no", "yes", "maybe"], SPLITS["validation"], "matched by number"),
        (None, SPLITS["validation"], None),
    ],
)
def test_classes_meet_a_model_s_by_name_or_else_by_number(tmp_path, saved, names, labels, warning):
    table = named(labels, names).data.table if names else pa.table({"text": TEXTS[:5], "label": labels})
    job = scoring(saved, tmp_path, write_parquet(tmp_path / "a.parquet", table))
    found = warnings(job.run())
    assert warning in found[0] if warning else not found
    assert job.written("results.json") == saved.written("results.json")


def test_a_numbered_classifier_is_kept_and_regression_takes_the_numbers(tmp_path, clean):
    path = write_parquet(tmp_path / "a.parquet", named([0, 1] * 12, NAMES[:2]).data.table)
    job = scoring(clean, tmp_path / "scored", path)
    assert not warnings(job.run()) and job.written("results.json") == clean.written("results.json")
    plain = write_parquet(tmp_path / "b.parquet", TABLE)
    jobs = [finished(tmp_path / data.stem, data, task="regression") for data in (path, plain)]
    assert outcome(jobs[0]) == outcome(jobs[1])


def test_squad_is_read_from_the_hub_s_parquet(tmp_path):
    context = " ".join(WORDS[:9])
    rows = [
        {"id": f"q{i}", "title": "A", "context": context, "question": WORDS[i]}
        | {"answers": {"text": [WORDS[0]] * (i > 0), "answer_start": [0] * (i > 0)}}
        for i in range(8)
    ]
    for split in ("train", "validation"):
        write_parquet(tmp_path / "hub" / "squad_v2" / f"{split}-00000-of-00001.parquet", pa.Table.from_pylist(rows))
    lines = write_bytes(tmp_path / "a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    keys = {"task": "squad", "sequence_length": 64, "max_query_length": 8, "doc_stride": 16}
    jobs = [finished(tmp_path / name, data, **keys) for name, data in (("a", lines), ("b", tmp_path / "hub"))]
    assert outcome(jobs[0]) == outcome(jobs[1]) and "NoAns_f1" in jobs[1].written("results.json")
