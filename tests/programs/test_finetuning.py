"""bert_finetune as its users meet it: their files, its results, and its refusals."""

import csv
import json
import random
import signal

import numpy as np
import pytest
from jobs import Job, contents, fault
from tiny_models import WORDS, save_model, sentences, write_squad


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    save_model(folder, "BertForPreTraining", num_hidden_layers=2, hidden_dropout_prob=0.05)
    return folder


def make_job(folder, start, task, data, **keys):
    config = {"task": task, "init_from": str(start), "device": "cpu", "threads": 1, "self_check": False}
    config |= {"train_data": str(data), "eval_data": str(data), "sequence_length": 32, "global_batch_size": 16}
    return Job(folder, config | {"steps": 2, "learning_rate": 3e-3, "optimizer": {"name": "adamw"}} | keys)


def owl_questions(count, seed):
    """The answer is the one "Öwl" in a context that takes several windows. Every fourth has none."""
    draws, others = random.Random(seed), [word for word in WORDS if word != "owl"]
    for i in range(count):
        before, after = ("  ".join(draws.choices(others, k=draws.randint(1, 30))) for _ in range(2))
        before = f"東京 é {before}\n("
        yield (
            ("who ?", before + after, None, None)
            if i % 4 == 3
            else ("who ?", f"{before}Öwl) {after}", len(before), "Öwl")
        )


def test_squad_2_learns_and_maps_answers_back_to_their_characters(tmp_path, start):
    held_out = list(owl_questions(40, 1))
    job = make_job(tmp_path, start, "squad", write_squad(tmp_path / "train.json", owl_questions(300, 0)), doc_stride=16)
    job.config |= {"eval_data": write_squad(tmp_path / "dev.json", held_out), "steps": 120, "warmup_steps": 10}
    job.run(ranks=2)
    assert job.written("predictions.json") == {f"q{i}": question[3] or "" for i, question in enumerate(held_out)}
    results = job.written("results.json")
    assert {key: results[key] for key in ("exact", "f1", "HasAns_total", "NoAns_total")} == {
        "exact": 100, "f1": 100, "HasAns_total": 30, "NoAns_total": 10}  # fmt: skip
    assert job.records()[-1]["eval_best_f1"] == 100 and "mlm_loss" not in job.steps()[0]

    again = Job(tmp_path / "again", job.config | {"init_from": str(job.output / "model")})
    again.run("epochs=0", "train_data=", "null_threshold=-1000", ranks=3)
    assert again.written("results.json")["exact"] == 25 and again.status() == ("finished", 1, 0)
    answerable = write_squad(tmp_path / "v1.json", [question for question in held_out if question[3]])
    again.run("epochs=0", f"eval_data={answerable}", "precision=bf16", gpus="")
    assert again.written("results.json") == {"exact_match": 100, "f1": 100} and len(again.records()) == 1


def test_answers_off_their_offset_are_counted_and_skipped(tmp_path, start):
    questions = [("who", "é the owl", 6, "owl"), ("who", "é the owl", 7, "owl"), ("who", "owl", 99, "owl")]
    job = make_job(tmp_path, start, "squad", write_squad(tmp_path / "train.json", questions))
    log = job.run()
    assert "2 of 3 answers are not at their answer_start, first that of 'q1'" in log and ": 1 sequences" in log
    job.output = tmp_path / "other"
    assert "2 of 2 answers" in job.error(f"train_data={write_squad(tmp_path / 'bad.json', questions[1:])}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"data": [{"paragraphs": [{"qas": []}]}]}', "data[0].paragraphs[0] needs 'context'"),
        ('{"data": []}', "has no questions"),
        ('{"data": [\n{]}', "line 2"),
    ],
)
def test_a_broken_squad_file_is_named(tmp_path, start, text, message):
    (tmp_path / "train.json").write_text(text)
    assert message in make_job(tmp_path, start, "squad", tmp_path / "train.json").error()


def labelled(count=24):
    texts = sentences(count)
    texts[:3] = ['"the owl" , he said ; "yes', 'a " b', "the owl, the fox; a hen"]
    return [[text, other, str(i % 3)] for i, (text, other) in enumerate(zip(texts, sentences(count, 1), strict=True))]


HEADER = ["sentence1", "sentence2", "label"]


def write_tsv(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def clean(tmp_path_factory, start):
    folder = tmp_path_factory.mktemp("clean")
    job = make_job(folder, start, "classification", write_tsv(folder / "rows.tsv", [HEADER, *labelled()]))
    job.run()
    return job


@pytest.mark.parametrize(
    ("encoding", "dialect", "note"),
    [
        ("utf-8-sig", {"delimiter": ","}, ""),
        ("utf-8", {"delimiter": ";"}, "sep=;\r\n"),
        ("utf-8", {"delimiter": ";", "quoting": csv.QUOTE_ALL, "lineterminator": "\r"}, ";;\r"),
        ("utf-16", {"delimiter": "\t"}, ""),
    ],
)
def test_files_as_spreadsheets_save_them_give_the_same_model(tmp_path, start, clean, encoding, dialect, note):
    rows = [[first.replace(" ", "\n", 1), second, f"{label}.0"] for first, second, label in labelled()]
    with (tmp_path / "rows.csv").open("w", encoding=encoding, newline="") as file:
        file.write(note)
        csv.writer(file, **dialect).writerows(
            [["Sentence1", " sentence2", "Label"], *rows[:5], [""] * 3, [], *rows[5:]]
        )
    job = make_job(tmp_path, start, "classification", tmp_path / "rows.csv")
    job.run()
    assert contents(job.output / "model") == contents(clean.output / "model")


@pytest.mark.parametrize(
    ("header", "places", "keys"),
    [
        (["Quality", "#1 ID", "#2 ID", "#1 String", "#2 String"], [3, 4, 0], {}),
        (["id", "qid1", "qid2", "question1", "question2", "is_duplicate"], [3, 4, 5], {}),
        (["index", "question", "sentence", "label"], [1, 2, 3], {}),
        (["index", "sentence1_parse", "sentence1", "sentence2", "label1", "gold_label"], [2, 3, 5], {}),
        (["b", "topic", "a"], [2, 0, 1], {"text_columns": ["a", "b"], "label_column": "topic"}),
        (None, [2, 0, 1], {"text_columns": [3, 1], "label_column": 2, "header": False}),
    ],
)
def test_glue_s_columns_are_found_and_others_are_chosen(tmp_path, start, clean, header, places, keys):
    width = len(header or places)
    rows = [[row[places.index(i)] if i in places else "7" for i in range(width)] for row in labelled()]
    job = make_job(
        tmp_path, start, "classification", write_tsv(tmp_path / "t.tsv", [header] * bool(header) + rows), **keys
    )
    job.run()
    assert contents(job.output / "model") == contents(clean.output / "model")


def test_cola_needs_no_header_and_a_test_file_no_labels(tmp_path, start):
    texts = sentences(64)
    rows = [["gj04", str(i % 2), "*" * (i % 2), "owl " * (i % 2) * 3 + text] for i, text in enumerate(texts)]
    job = make_job(tmp_path, start, "classification", write_tsv(tmp_path / "cola.tsv", rows), steps=60)
    job.run()
    assert job.written("results.json") == {"accuracy": 1, "f1": 1, "matthews_correlation": 1}
    unlabelled = write_tsv(tmp_path / "test.tsv", [["index", "sentence"], ["0", rows[1][3]], ["1", rows[0][3]]])
    again = Job(tmp_path / "again", job.config | {"init_from": str(job.output / "model"), "eval_data": str(unlabelled)})
    assert "no column that looks like the label_column" in again.error("epochs=0")
    again.run("epochs=0", "label_column=none")
    assert again.written("predictions.json") == ["1", "0"]


def test_class_scores_follow_their_definitions(tmp_path, clean):
    job = Job(tmp_path, clean.config | {"steps": 12})
    job.run()
    guessed = np.eye(3)[[int(label) for label in job.written("predictions.json")]]
    actual = np.eye(3)[[int(row[2]) for row in labelled()]]
    assert len(np.unique(guessed, axis=0)) > 1 and (guessed != actual).any()

    def covariance(a, b):
        return ((a - a.mean(0)) * (b - b.mean(0))).sum()

    matthews = covariance(guessed, actual) / np.sqrt(covariance(guessed, guessed) * covariance(actual, actual))
    f1 = (2 * (guessed * actual).sum(0) / (guessed + actual).sum(0)).mean()
    wanted = {"accuracy": (guessed * actual).sum() / 24, "f1": f1, "matthews_correlation": matthews}
    assert job.written("results.json") == pytest.approx(wanted)


def test_fractional_labels_mean_regression_and_may_have_decimal_commas(tmp_path, start):
    truth = np.arange(24) % 5 / 2
    lines = [f"{text};{value}".replace(".", ",") for text, value in zip(sentences(24), truth, strict=True)]
    (tmp_path / "rows.csv").write_text("\n".join(["text;score", *lines]))
    job = make_job(tmp_path, start, "classification", tmp_path / "rows.csv", steps=10)
    job.run()
    guessed = np.array(job.written("predictions.json"))
    ranks = [[(values < value).sum() + (values == value).sum() / 2 for value in values] for values in (guessed, truth)]
    wanted = {"mse": np.mean((guessed - truth) ** 2), "pearson": np.corrcoef(guessed, truth)[0, 1]}
    assert job.written("results.json") == pytest.approx(wanted | {"spearmanr": np.corrcoef(*ranks)[0, 1]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"sentence1,sentence2,label\na,b,0\n\na,b,maybe\n", "line 4: the label 'maybe' was not seen in training"),
        (b"sentence1,sentence2,class\na,b,0\n", "Its columns are: sentence1, sentence2, class"),
        (b"sentence1,sentence2,label\na, or c,b,0\n", "line 2 has 4 fields"),
        (b'sentence1,sentence2,label\n"a\n",b,0\n"a,b,0\n', "line 4: a field opens with a double quote"),
        (b"sentence1,sentence2,label\na,b,0\na,b,\n", "line 3 lacks its text or its label"),
        (b"sentence1,sentence2,label\ncaf\xe9,b,0\n", "line 2 is not UTF-8"),
        (b'{"sentence1": "a", "sentence2": "b", "label": 0}\n{"sentence1"\n', "line 2 is not a JSON object"),
        (b"sentence,label\na,0\n", "one has pairs"),
        (b"sentence1,sentence2,label\n", "a header and no rows"),
        (b"\n", "has no rows"),
    ],
)
def test_bad_rows_are_named_before_any_training(tmp_path, clean, text, message):
    (tmp_path / "dev.csv").write_bytes(text)
    job = Job(tmp_path, clean.config | {"eval_data": str(tmp_path / "dev.csv")})
    assert message in job.error(ranks=2 if "maybe" in message else None)
    assert not job.output.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["text_columns=[sentence1, body]"], "no column 'body'"),
        (["epochs=0"], "init_from is no classifier"),
        (["doc_stride=64"], "unknown key 'doc_stride'"),
        (["sequence_length=128"], "the model has 64 positions. Lower it"),
        (["task=ner"], "squad, classification"),
    ],
)
def test_bad_settings_are_named(tmp_path, clean, arguments, message):
    assert message in Job(tmp_path, clean.config).error(*arguments)


def test_a_stray_label_does_not_quietly_become_a_class(tmp_path, start):
    job = make_job(
        tmp_path, start, "classification", write_tsv(tmp_path / "t.tsv", [HEADER, *labelled(), ["a", "b", "n/a"]])
    )
    assert "line 26: the label is 'n/a'" in job.error()
    write_tsv(tmp_path / "t.tsv", [HEADER, *labelled(), ["Total", "", "24"]])
    assert "line 26 is the only row with the label '24'" in job.run()


def test_a_model_needs_a_tokenizer(tmp_path, clean):
    save_model(tmp_path / "bare", "BertModel")
    (tmp_path / "bare/vocab.txt").unlink()
    assert "bare has none" in Job(tmp_path, clean.config).error(f"init_from={tmp_path / 'bare'}")


def test_other_labels_get_a_new_classifier(tmp_path, clean):
    rows = [[first, second, "xyz"[int(label)]] for first, second, label in labelled()]
    job = make_job(tmp_path, clean.output / "model", "classification", write_tsv(tmp_path / "t.tsv", [HEADER, *rows]))
    assert "has no head for this task" in job.run()
    assert json.loads((job.output / "model/config.json").read_text())["label2id"] == {"x": 0, "y": 1, "z": 2}


def test_pauses_and_a_kill_change_no_bit(tmp_path, clean):
    job = Job(tmp_path, clean.config)
    assert "nothing was written" in job.run("--dry-run") and not job.output.exists()
    job.run("--stop-after", 1)
    job.run(environment=fault("write", "metrics.jsonl", times=1, signal=signal.SIGUSR1))
    assert job.status() == ("paused", 1, 2)
    job.run(status=-signal.SIGKILL, environment=fault("rename", "results.json", signal=signal.SIGKILL))
    job.run()
    assert job.results() == clean.results() and job.status()[0] == "finished"
    assert contents(job.output / "model") == contents(clean.output / "model")
    assert job.written("results.json") == clean.written("results.json")
    assert "WARNING" not in job.run() and "0.003 -> 0.1" in job.run("learning_rate=0.1")


def test_any_rank_count_gives_the_same_bits_when_asked(tmp_path, clean):
    jobs = [
        Job(tmp_path / str(ranks), clean.config | {"reproducible": True, "micro_batch_size": 3}) for ranks in (1, 3)
    ]
    for job, ranks in zip(jobs, (1, 3), strict=True):
        job.run(ranks=ranks)
    assert contents(jobs[0].output / "model") == contents(jobs[1].output / "model")


def test_fp16_stays_near_the_cpu_with_dropout_on(tmp_path, clean):
    job = Job(tmp_path, clean.config)
    job.run("precision=fp16", gpus="--card sm_75")
    assert [step["loss"] for step in job.steps()] == pytest.approx([step["loss"] for step in clean.steps()], rel=3e-3)
