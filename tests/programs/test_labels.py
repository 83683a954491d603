"""Labels mean what the user wrote, and every row is accounted for."""

import csv
import json
import shutil

import pytest
import yaml
from jobs import ROOT, SAMPLE, Job, contents, warnings

WORDS = [token for token in (SAMPLE / "vocab.txt").read_text().split() if token.isalpha()]
MODEL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}


def make_job(folder, data, **keys):
    config = {"task": "classification", "tokenizer": str(SAMPLE / "vocab.txt"), "model": MODEL, "device": "cpu"}
    config |= {"threads": 1, "self_check": False, "train_data": str(data), "eval_data": str(data)}
    return Job(folder, config | {"sequence_length": 32, "global_batch_size": 8, "steps": 2} | keys)


def text(number):
    return " ".join(WORDS[(number * step + step) % len(WORDS)] for step in (1, 3, 7))


def rows_with(labels):
    return [[text(i), label] for i, label in enumerate(labels)]


def write_rows(path, rows, header=("text", "label")):
    path.write_text("".join("\t".join(row) + "\n" for row in [header, *rows]))
    return path


def labelled_job(folder, labels, **keys):
    return make_job(folder, write_rows(folder / "rows.tsv", rows_with(labels)), **keys)


def classes(job):
    return list(job.written("model/config.json")["id2label"].values())


def scoring(job, folder, data):
    config = {key: value for key, value in job.config.items() if key not in ("steps", "model", "tokenizer")}
    return Job(folder, config | {"init_from": str(job.output / "model"), "eval_data": str(data), "epochs": 0})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    job = labelled_job(tmp_path_factory.mktemp("trained"), ["0", "1", "7"] * 4)
    job.run()
    return job


@pytest.mark.parametrize(
    ("labels", "keys", "warning"),
    [
        (["1", "10", "100", "1,000", "2,000,000"], {}, None),
        (["001", "020", "100"], {}, None),
        (["12345678901234567890", "12345678901234567891"], {}, None),
        (["False", "True"], {}, None),
        (["1.0", "1.5", "beta"], {}, None),
        (["Food, Drink", "Travel", "[MASK]"], {}, None),
        (["1.1", "1.10", "1.2", "2.1"], {}, "Set label_type: classes"),
        (["1.0", "1.1", "1.10", "1.2"], {"label_type": "classes"}, None),
        (["0", "0,3", "2,10", "3"], {"label_type": "classes"}, None),
        (["007", "7"], {}, "differ only in case"),
        (["neg", "Été", "été"], {}, "rows.tsv line 3) and 'été' ("),
    ],
)
def test_classes_are_named_as_written(tmp_path, labels, keys, warning):
    job = labelled_job(tmp_path, labels * 3, **keys)
    said = warnings(job.run())
    assert classes(job) == labels and set(job.written("predictions.json")) <= set(labels)
    assert [warning in line for line in said] == [True] * bool(warning)


def test_json_numbers_keep_their_spelling_and_nan_is_harmless(tmp_path):
    labels = ["1.1", "1.10", "123456789012345678901234567890"]
    unused = '"x": NaN, "y": [Infinity, {"z": -Infinity}], "w": 1e999'
    lines = [f'{{{unused}, "text": "{text(i)}", "label": {label}}}\n' for i, label in enumerate(labels * 2)]
    (tmp_path / "rows.jsonl").write_text("".join(lines))
    job = make_job(tmp_path, tmp_path / "rows.jsonl", label_type="classes")
    job.run()
    assert classes(job) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["5.000", "3.800", "0.000", "2.250"],
        ["5,000", "3,800", "0,000", "2,250"],
        ["5", "3.8", "3.800", "2.1", "2.10"],
        ["0", "0,5", "4", "4,5", "5"],
        ["-1", "-0.5", "0.25", "1"],
    ],
)
def test_scores_regress_under_the_released_config_and_the_log_says_why(tmp_path, labels):
    rows = [[str(i), text(i), text(i + 1), label] for i, label in enumerate(labels * 2)]
    data = write_rows(tmp_path / "sts.tsv", rows, ["index", "sentence1", "sentence2", "score"])
    job = make_job(tmp_path, data)
    released = yaml.safe_load((ROOT / "configs/classification.yaml").read_text())
    job.config = {key: value for key, value in released.items() if key not in ("init_from", "epochs")} | job.config
    log = job.run()
    assert "which chooses regression. If they name classes, set label_type: classes" in log and not warnings(log)
    truth = [float(label.replace(",", ".")) for label in labels * 2]
    errors = [(ours - theirs) ** 2 for ours, theirs in zip(job.written("predictions.json"), truth, strict=True)]
    assert job.written("results.json")["mse"] == pytest.approx(sum(errors) / len(errors))


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        (["0", "3", "0,3", "2,10"], {}, "line 5: the label '2,10' looks like a list"),
        (["0", "3", "0,3"], {}, "line 4: the label '0,3' looks like a list"),
        (["0", "1,4,7"], {}, "looks like a list"),
        (["boat", "road", "boat|road"], {}, "looks like a list"),
        (["['boat']", "['boat', 'road']"], {}, "looks like a list"),
        (["1", "10", "1,000"], {"task": "regression"}, "line 4: the comma in the label '1,000' may mark decimals or"),
        (["900", "1,250"], {}, "may mark decimals or thousands"),
        (["-1"], {}, "has no row with a label"),
        (["1", "2"], {"task": "regression", "label_type": "classes"}, "Change one of them"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path, labels, keys, message):
    assert message in labelled_job(tmp_path, labels * 2, **keys).error()


def test_json_lists_of_labels_are_refused(tmp_path):
    rows = [{"text": text(i), "label": label} for i, label in enumerate([["boat"], ["boat", "road"]])]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "For several labels in a row, set task: multi_label" in make_job(tmp_path, tmp_path / "rows.jsonl").error()


@pytest.mark.parametrize(
    ("labels", "marker", "keys"),
    [
        (["0", "1"], "-1", {}),
        (["no", "yes"], "-", {}),
        (["0.5", "2"], "-1.0", {}),
        (["0", "1"], "n/a", {"no_label": "n/a"}),
    ],
)
def test_rare_markers_are_counted_and_left_out_but_predicted(tmp_path, labels, marker, keys):
    rows = rows_with(labels * 20)
    clean = make_job(tmp_path / "clean", write_rows(tmp_path / "clean.tsv", rows), **keys)
    job = make_job(tmp_path, write_rows(tmp_path / "t.tsv", [rows[0], [text(99), marker], *rows[1:]]), **keys)
    clean.run()
    assert f"1 of 41 rows have '{marker}' for no label, first {tmp_path}/t.tsv line 3" in job.run()
    assert contents(job.output / "model") == contents(clean.output / "model")
    assert job.written("results.json") == pytest.approx(clean.written("results.json"), rel=1e-3)
    assert len(job.written("predictions.json")) == 41 and None not in job.written("predictions.json")


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        (["-1", "0", "1"] * 4, {}),
        (["-1"] * 2 + ["1"] * 60, {}),
        (["-2", "-1"] * 2 + ["0", "1"] * 30, {}),
        (["+"] * 30 + ["-"] * 2 + ["none"] * 30, {}),
        (["-1"] * 2 + ["0", "1"] * 30, {"no_label": []}),
        (["-1"] * 2 + ["0", "1"] * 30, {"label_type": "classes"}),
    ],
)
def test_a_real_class_with_a_marker_s_spelling_stays(tmp_path, labels, keys):
    job = labelled_job(tmp_path, labels, **keys)
    assert not warnings(job.run()) and classes(job) == list(dict.fromkeys(labels))


def test_a_test_split_of_markers_gets_predictions_and_no_scores(tmp_path, trained):
    job = scoring(trained, tmp_path, write_rows(tmp_path / "test.tsv", rows_with(["-1"] * 12)))
    assert "12 of 12 rows have '-1' for no label" in job.run()
    assert job.written("predictions.json") == trained.written("predictions.json") and job.written("results.json") == {}


def test_a_model_whose_classes_were_respelt_still_scores(tmp_path, trained):
    job = scoring(trained, tmp_path, write_rows(tmp_path / "dev.tsv", rows_with(["000", "001", "007"] * 4)))
    assert "'007' is taken for the model's class '7'" in job.run()
    assert job.written("results.json") == trained.written("results.json")
    write_rows(tmp_path / "dev.tsv", rows_with(["7", "007"]))
    assert "one class '7' for both" in job.error()


def test_a_run_that_began_with_markers_and_other_names_resumes_with_them(tmp_path):
    """label_type: classes on the respelt labels gives the checkpoint that earlier releases wrote."""
    unbroken = labelled_job(tmp_path, ["-1"] + ["1", "2"] * 20, label_type="classes")
    unbroken.run("--stop-after", 1)
    job = make_job(tmp_path / "resumed", write_rows(tmp_path / "padded.tsv", rows_with(["-1"] + ["01", "02"] * 20)))
    shutil.copytree(unbroken.output, job.output)
    unbroken.run()
    assert "read as they were for this run's checkpoint" in job.run()
    assert contents(job.output / "model") == contents(unbroken.output / "model")


def test_empty_texts_are_skipped_when_rare_and_keep_their_place(tmp_path):
    rows = rows_with(["0", "1"] * 50)
    job = make_job(tmp_path, write_rows(tmp_path / "t.tsv", [rows[0], [" ", "1"], *rows[1:]]))
    log = job.run()
    assert "skipped 1 rows that lack a text or a label" in log and ": 100 sequences" in log
    assert [label is None for label in job.written("predictions.json")] == [False, True] + [False] * 99
    write_rows(tmp_path / "t.tsv", [["", "1"], *rows[:20]])
    assert "line 2 lacks its text or its label" in job.error()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", "text\n{}, too\n\n{}\n\n"),
        ("t.csv", 'text\n{}\n""\n{}\n'),
        ("t.csv", "id,text\n1,{}\n\n2,\n3,{}\n,\n"),
        ("t.csv", "note,text\n,{}\n,\n,{}\n"),
        ("t.jsonl", '{{"text": "{}"}}\n{{"text": NaN}}\n\n{{"text": "{}"}}\n'),
    ],
)
def test_a_file_without_labels_has_a_prediction_for_every_row(tmp_path, trained, name, content):
    (tmp_path / name).write_text(content.format(text(0), text(1)))
    job = scoring(trained, tmp_path, tmp_path / name)
    assert "the prediction is null for 1 row" in job.run("label_column=none")
    assert [label is None for label in job.written("predictions.json")] == [False, True, False]


def test_two_stray_quotes_swallow_no_rows_and_quoted_cells_stay_whole(tmp_path):
    rows = rows_with(["0", "1"] * 5)
    rows[1][0], rows[6][0] = '"' + rows[1][0], rows[6][0] + '"'
    job = make_job(tmp_path, write_rows(tmp_path / "t.tsv", rows))
    assert ": 10 sequences" in job.run()
    rows[2][0] = "the owl\tsaw\nthe\tfox\t!"
    with (tmp_path / "t.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([["text", "label"], *rows])
    job.output = tmp_path / "quoted"
    log = job.run()
    assert ": 10 sequences" in log and "double quote" not in log


@pytest.mark.parametrize(
    ("labels", "last", "is_total"),
    [
        (["0.5", "2"], ["Total", "15.0"], True),
        (["1", "2"], ["Summe", "18"], True),
        (["no", "yes"], ["Grand Total", ""], True),
        (["0", "1"], ["total", "1"], False),
        (["0.5", "2"], ["owl", "4"], False),
    ],
)
def test_a_closing_row_of_totals_is_no_example(tmp_path, labels, last, is_total):
    log = make_job(tmp_path, write_rows(tmp_path / "t.tsv", [*rows_with(labels * 6), last])).run()
    assert ("looks like a row of totals" in log) == is_total and f": {13 - is_total} sequences" in log


@pytest.mark.parametrize(
    ("words", "message"),
    [("語", "100% of the tokens of train_data are [UNK]"), ("owl " * 60, "4 of 4 examples of train_data were cut")],
    ids=["unknown", "cut"],
)
def test_lost_text_is_told_in_a_dry_run(tmp_path, words, message):
    job = make_job(tmp_path, write_rows(tmp_path / "t.tsv", [[words, label] for label in "0101"]))
    assert message in warnings(job.run("--dry-run"))[0]
