"""multi_label reads the same labels however they were saved, and says what is wrong with a file."""

import json

import numpy as np
import pytest
from jobs import SAMPLE, run_command, warnings
from tables import write_bytes
from test_finetuning_tables import TEXTS, classes, finished, make_job, outcome
from test_tagging_files import table

NAMES = ["barn owl", "fish", "night"]
FLAGS = [[row >> bit & 1 for bit in range(3)] for row in range(len(TEXTS))]
NUMBERS = [[number for number, flag in enumerate(row) if flag] for row in FLAGS]
LISTS = [[NAMES[number] for number in row] for row in NUMBERS]
MULTI = {"task": "multi_label"}


def lists(cells, **dialect):
    return table(zip(TEXTS, cells, strict=True), ("text", "labels"), **dialect)


def json_lines(cells):
    return "\n".join(json.dumps({"text": text, "labels": cell}) for text, cell in zip(TEXTS, cells, strict=True))


def columns(spell=int, last=(), names=NAMES):
    rows = [[row % 2, text, *map(spell, FLAGS[row]), row + 2] for row, text in enumerate(TEXTS)]
    return table([*rows, *last], ("id", "text", *names, "year"))


FORMS = {
    "bars.csv": (lists(map("|".join, LISTS)), {}),
    "commas.csv": (lists(map(", ".join, LISTS), delimiter=";"), {}),
    "repeats.tsv": (lists([";".join(row[::-1] * 2) for row in LISTS], delimiter="\t"), {}),
    "and.csv": (lists(map(" and ".join, LISTS)), {"label_separator": " and "}),
    "sets.csv": (lists(map(set, LISTS)), {}),
    "tuples.csv": (lists(map(tuple, NUMBERS)), {"label_names": NAMES}),
    "postgres.csv": (lists(["{" + ",".join(row) + "}" for row in LISTS]), {}),
    "typed.csv": (lists([f"[{', '.join(row)}]" for row in LISTS]), {}),
    "numpy.csv": (lists([list(np.array(row)) for row in LISTS]), {}),
    "pandas.csv": (lists(LISTS), {}),
    "numbers.jsonl": (json_lines(NUMBERS), {"label_names": NAMES}),
    "go_emotions.csv": (lists([",".join(map(str, row)) for row in NUMBERS]), {"label_names": NAMES}),
    "flags.jsonl": (json_lines([list(map(float, row)) for row in FLAGS]), {"label_names": NAMES}),
    "columns.csv": (columns(), {}),
    "truths.csv": (columns(bool), {"label_columns": NAMES}),
    "totals.csv": (columns(float, [[], ["", "Total", 12, 12, 12, ""]]), {}),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    job = finished(folder, write_bytes(folder / "a.jsonl", json_lines(LISTS)), **MULTI)
    assert classes(job) == NAMES and [label["total"] for label in job.written("results.json")["labels"]] == [12] * 3
    return job


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_model(tmp_path, clean, name):
    content, keys = FORMS[name]
    assert outcome(finished(tmp_path, write_bytes(tmp_path / name, content), **MULTI, **keys)) == outcome(clean)


@pytest.mark.parametrize(
    ("content", "held_out", "message"),
    [
        (columns(last=[[0, "owl", 1, 2, 0, 9]]), None, "the column 'fish' has '2'. Write 1 or 0"),
        (columns(last=[[0, "owl", 1, "", 0, 9]]), None, "the column 'fish' has ''"),
        (columns(lambda flag: "ab"[flag]), None, "has no column called labels, and none of 0s and 1s"),
        (columns(names=["a", "b", "a"]), None, "has the label 'a' twice"),
        (json_lines([*FLAGS[:-1], []]), None, "line 24 has [], where most rows have a 0 or a 1 for each of 3"),
        (json_lines([[0.5, 1, 0], *FLAGS[1:]]), None, "line 1 has [0.5, 1, 0], where most rows"),
        (lists([np.arange(2000) % 2] * 24), None, "is broken or cut short"),
        (json_lines(LISTS), json_lines(NUMBERS), "line 2: the label '0' is not among the model's"),
        (json_lines(LISTS), json_lines(FLAGS), "Say what the numbers mean, under label_names"),
        (json_lines([[]] * 24), None, "gives no row a label"),
        (json_lines([None, *LISTS[1:]]), None, "line 1 lacks its text or its label"),
        (json_lines([{"fish": 1}] * 24), None, "line 1 has a record in place of a list"),
        (columns(), "text,labels\nowl,day\n", "line 2: the label 'day' is not among the model's"),
        (columns(), "text,fish,night\nowl,0,1\n", "does not say whether the label 'barn owl' applies"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, held_out, message):
    job = make_job(tmp_path, write_bytes(tmp_path / "a.txt", content), **MULTI)
    if held_out:
        job.config["eval_data"] = str(write_bytes(tmp_path / "b.txt", held_out))
    assert message in job.error() and not job.output.exists()


def test_labels_that_were_not_split_get_a_warning(tmp_path):
    data = write_bytes(tmp_path / "a.csv", lists(["fish night", "fish", "Fish"] * 8))
    told = "".join(warnings(finished(tmp_path, data, **MULTI).printed))
    assert "set label_separator" in told and "'Fish' and 'fish' differ only in case" in told
    assert classes(finished(tmp_path / "split", data, **MULTI, label_separator=" ")) == ["Fish", "fish", "night"]


@pytest.mark.parametrize(
    ("cell", "message"), [("fish;night", "'fish,night' looks like several"), ("nan", "'nan' is learned")]
)
def test_a_doubtful_label_gets_a_warning(tmp_path, cell, message):
    data = write_bytes(tmp_path / "a.csv", lists([cell, *["fish,night", "fish", "night"] * 7, "", ""]))
    assert message in "".join(warnings(finished(tmp_path, data, **MULTI).printed))


@pytest.mark.parametrize("keys", [{}, {"label_names": ["250", "250.0", "401.9"]}])
def test_codes_keep_their_spelling(tmp_path, keys):
    data = write_bytes(tmp_path / "a.csv", lists(["250|401.9", "250.0"] * 12))
    assert sorted(classes(finished(tmp_path, data, **MULTI, **keys))) == ["250", "250.0", "401.9"]


def test_a_pipe_is_read(tmp_path, clean):
    job = make_job(tmp_path, write_bytes(tmp_path / "a.csv", columns()), **MULTI)
    run_command(["bash", "-c", '"$@" train_data=<(cat "$0")', tmp_path / "a.csv", *job.command()])
    assert outcome(job) == outcome(clean)


def test_texts_alone_get_their_labels(tmp_path, clean):
    data = write_bytes(tmp_path / "a.csv", table([[TEXTS[0]], [""], [TEXTS[1]]], ["text"]))
    job = make_job(tmp_path, data, **MULTI, init_from=str(clean.output / "model"), label_column="none")
    job.run("epochs=0")
    first, second = clean.written("predictions.json")[:2]
    assert job.written("predictions.json") == [first, None, second]


def test_a_resume_notices_other_labels_for_the_same_texts(tmp_path):
    job = make_job(tmp_path, write_bytes(tmp_path / "a.jsonl", json_lines(LISTS)), **MULTI)
    job.run("--stop-after", 1)
    write_bytes(tmp_path / "a.jsonl", json_lines(LISTS[::-1]))
    assert "phase.train_data" in job.error()


def test_it_learns_the_sample(tmp_path):
    keys = {"steps": 800, "learning_rate": 0.005, "optimizer": {"name": "adamw"}}
    assert finished(tmp_path, SAMPLE / "topics", **MULTI, **keys).written("results.json")["f1_macro"] > 0.9
