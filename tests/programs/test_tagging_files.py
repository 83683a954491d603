"""token_classification reads the same sentences however they were saved, and says what is wrong with a file."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pytest
from jobs import PROGRAM, SAMPLE, run_command, warnings
from tables import parquet_bytes, write_bytes
from test_finetuning_tables import classes, finished, make_job, outcome

TAGS = ["O", "B-ANIMAL", "I-ANIMAL", "B-HOME"]
WORDS = [["the", "grey", "wolf", ","], ["#", "owl", "'s", '"', "barn"], ["tokens", "\\", "é\u200b"]]
NUMBERS = [[0, 1, 2, 0], [0, 1, 0, 0, 3], [0, 0, 3]]
SENTENCES = [(words, [TAGS[number] for number in numbers]) for words, numbers in zip(WORDS, NUMBERS, strict=True)]
TAGGING = {"task": "token_classification"}


def conll(line="{0}\t{1}", before="", gap="\n"):
    rows = [
        [line.format(*pair, number) + "\n" for number, pair in enumerate(zip(*each, strict=True), 1)]
        for each in SENTENCES
    ]
    return gap.join(before + "".join(row) for row in rows)


def table(rows, header=("tokens", "ner_tags"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def json_lines(tags, key="ner_tags"):
    return "\n".join(json.dumps({"id": 1, "tokens": words, key: row}) for words, row in zip(WORDS, tags, strict=True))


def parquet(features):
    rows = pa.table({"tokens": WORDS, "pos_tags": NUMBERS, "ner_tags": NUMBERS})
    return parquet_bytes(rows.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}))


def as_numpy(items):
    return "[" + " ".join(map(repr, items)) + "]"


FORMS = {
    "spaces.txt": (conll("{0} {1}"), {}),
    "aligned.txt": (conll("  {0:10} {1}  ", gap="\n  \n\n"), {}),
    "conll2003.txt": ("-DOCSTART- -X- -X- O\n\n" + conll("{0} NN B-NP {1}", gap="\n-DOCSTART- -X- -X- O\n"), {}),
    "windows.txt": (conll().replace("\n", "\r\n").encode("utf-16"), {}),
    "comments.conll.gz": (gzip.compress(conll(before="# id 7\n# text = a b\n").encode()), {}),
    "excel.tsv": (conll(gap="\t\n").replace('"', '""""'), {}),
    "numbered.conllu": (conll("{2}\t{0}\t{1}\t_"), {"text_columns": 2, "label_column": 3}),
    "ud.conllu": (
        conll("{2}\t{0}\t_\t{1}" + "\t_" * 6, "1-2\tx" + "\t_" * 8 + "\n"),
        {"text_columns": 2, "label_column": 4},
    ),
    "multiconer.txt": (conll("{0} _ _ {1}", before="# id 7f3a domain=en\n"), {}),
    "floats.jsonl": (json_lines([list(map(float, row)) for row in NUMBERS]), {"label_names": TAGS}),
    "names.jsonl": (json_lines([tags for _, tags in SENTENCES], "labels"), {}),
    "numbers.jsonl": (json_lines(NUMBERS), {"label_names": TAGS}),
    "pandas.csv": (table(SENTENCES), {}),
    "datasets.csv": (table([map(as_numpy, row) for row in zip(WORDS, NUMBERS, strict=True)]), {"label_names": TAGS}),
    "spaced.csv": (table([map(" ".join, row) for row in SENTENCES], ("Words", "Tags"), delimiter=";"), {}),
    "named.tsv": (table(SENTENCES, ("w", "t"), delimiter="\t"), {"text_columns": "w", "label_column": "t"}),
    "bare.csv": (table(SENTENCES, None), {"header": False, "text_columns": 1, "label_column": 2}),
    "hub.parquet": (parquet({"ner_tags": {"feature": {"names": TAGS}, "_type": "List"}}), {}),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    job = finished(folder, write_bytes(folder / "a.conll", conll()), **TAGGING)
    assert classes(job) == TAGS and list(map(len, job.written("predictions.json"))) == [4, 5, 3]
    return job


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_model(tmp_path, clean, name):
    content, keys = FORMS[name]
    assert outcome(finished(tmp_path, write_bytes(tmp_path / name, content), **TAGGING, **keys)) == outcome(clean)


@pytest.mark.parametrize("kind", ["sequence", "list"])
def test_a_data_set_s_card_names_the_tags(tmp_path, clean, kind):
    for split in ("train", "validation"):
        write_bytes(tmp_path / "hub" / f"{split}.jsonl", json_lines(NUMBERS))
    info = {"features": [{"name": "ner_tags", kind: {"class_label": {"names": dict(enumerate(TAGS))}}}]}
    write_bytes(tmp_path / "hub" / "README.md", f"---\ndataset_info: {json.dumps(info)}\n---\n")
    assert outcome(finished(tmp_path, tmp_path / "hub", **TAGGING)) == outcome(clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no words"),
        ("My tagged sentences\n" + conll(), "line 1 has 3 columns, and most lines have 2"),
        ("word\tpos\nowl\tNN\nhoots\tVB\n", "line 1 looks like a header"),
        ("Tagged by the zoo\n" + table(SENTENCES), "Remove any title above the header"),
        ("#owl\t\n" + conll(), "line 1 has 1 column"),
        (conll("{0}\t{1}\t{2}"), "has tags such as B-TYPE in column 2, and not in its last"),
        (conll("doc/7 {0} {1}"), "has numbers or ids in its first column"),
        (conll("1-{2}\t{0}\t{1}"), "has numbers or ids in its first column"),
        (conll().replace("wolf\tI-ANIMAL", "wolf\t"), "line 3 has 1 column"),
        (conll().replace("the\tO", "the\t0"), "line 1: the tag '0' is neither"),
        (conll().replace("B-HOME", "B-Home", 1), "differs only in case"),
        (conll("{0},{1}"), "has one column"),
        (conll("{1} {0}"), "has tags in its first column"),
        (conll("{2}\t{0}\t{1}"), "has numbers or ids in its first column"),
        (conll("{0} _"), "has only the tag '_'"),
        (conll("{0}\t{1}\n"), "only sentences of one word. Remove the empty lines"),
        ("tokens,labels\nthe,O\nowl,B-ANIMAL\n", "A row must hold a whole sentence's words"),
        ("the O\nowl ANIMAL-B\nhoots ANIMAL-I\n", "ends in its prefix"),
        (json_lines(NUMBERS), "line 1 has numbers for tags"),
        (json_lines([["O"]] * 3), "line 1 has 4 words and 1 tag"),
        (json_lines([["O", None, "O", "O"]] * 3), "line 1: a list holds null"),
        (json_lines(NUMBERS, "chunks"), "Its columns are: id, tokens, chunks"),
        (table([("['a' ... 'b']", "O O O")]), "line 2: the list ['a' ... 'b'] is broken or cut short"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, message):
    job = make_job(tmp_path, write_bytes(tmp_path / "a.txt", content), **TAGGING)
    assert message in job.error() and not job.output.exists()


def test_a_pipe_is_read(tmp_path, clean):
    job = make_job(tmp_path, write_bytes(tmp_path / "a.txt", conll()), **TAGGING)
    run_command(["bash", "-c", '"$@" train_data=<(cat "$0")', tmp_path / "a.txt", *job.command()])
    assert outcome(job) == outcome(clean)


def test_words_in_brackets_are_no_list(tmp_path):
    data = write_bytes(tmp_path / "a.csv", table([("[ owl ]", "O B-X O"), ("( the hen )", "O O B-X O")]))
    assert list(map(len, finished(tmp_path, data, **TAGGING).written("predictions.json"))) == [3, 4]


def test_the_tags_cannot_be_their_own_words(tmp_path):
    job = make_job(tmp_path, write_bytes(tmp_path / "a.txt", conll()), **TAGGING)
    assert "would give both the words and the tags" in job.error("text_columns=2")


def test_label_names_must_cover_the_numbers(tmp_path):
    job = make_job(tmp_path, write_bytes(tmp_path / "a.jsonl", json_lines(NUMBERS)), **TAGGING)
    assert "line 2 has the label '3', which is not among the 3 of label_names" in job.error("label_names=[O,B-A,I-A]")
    assert "has a name twice" in job.error("label_names=[O,B-A,I-A,O]")


def from_model(folder, trained, content, **keys):
    job = make_job(
        folder, write_bytes(folder / "more.txt", content), **TAGGING, init_from=str(trained.output / "model"), **keys
    )
    del job.config["tokenizer"]
    return job


@pytest.mark.parametrize(("tag", "is_kept"), [("B-HOME", True), ("B-FOOD", False)])
def test_a_head_is_kept_if_it_has_the_file_s_tags(tmp_path, clean, tag, is_kept):
    job = from_model(tmp_path, clean, f"the O\nbarn {tag}\n", learning_rate=0)
    assert ("lacks the tags B-FOOD, so a new one is trained" in job.run()) != is_kept
    assert classes(job) == (TAGS if is_kept else ["O", tag])
    assert (
        job.weights(1, 2)["classifier.weight"].tolist() == clean.weights(1, 2)["classifier.weight"].tolist()
    ) == is_kept


def test_a_classifier_does_not_take_a_tagger_s_head(tmp_path, clean):
    job = from_model(tmp_path, clean, "text,label\n" + "".join(f"owl,{tag}\n" for tag in TAGS * 2))
    assert "initialised at random" in job.run("task=classification") and classes(job) == sorted(TAGS)


def score(job):
    del job.config["steps"]
    job.config["epochs"] = 0
    return job


def test_words_alone_get_a_tag_each(tmp_path, clean):
    job = score(from_model(tmp_path, clean, conll("{0}"), label_column="none"))
    job.run()
    assert job.written("predictions.json") == clean.written("predictions.json") and job.written("results.json") == {}


def test_a_word_that_gives_no_token_or_too_many_still_gets_its_tag(tmp_path, clean):
    job = score(from_model(tmp_path, clean, f"the\tO\n\u00ad\tO\n\tO\n{'owl-' * 40}\tB-ANIMAL\nbarn\tB-HOME\n"))
    assert "1 of 5 words of eval_data were cut" in job.run()
    assert list(map(len, job.written("predictions.json"))) == [5]


def test_a_tag_that_the_model_lacks_counts_as_missed(tmp_path, clean):
    job = score(from_model(tmp_path, clean, "owl B-ANIMAL\nmice B-FOOD\n"))
    assert any("the model has no tag B-FOOD" in line and "line 2" in line for line in warnings(job.run()))
    assert (job.written("results.json")["FOOD_total"], job.written("results.json")["FOOD_recall"]) == (1, 0)
    other = write_bytes(tmp_path / "other.txt", "owl B-PER\nhoots O\n")
    assert "has the tags B-PER, and the model has O, B-ANIMAL" in job.error(f"eval_data={other}")


@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        ("O X X O X Y", {"X_total": 2, "Y_total": 1}),
        ("O B-X L-X U-X U-X U-Y", {"X_total": 3, "Y_total": 1}),
        ("B_X M_X E_X B_X O S_Y", {"X_total": 2, "Y_total": 1}),
        ("DT IN NN VB . SYM", {}),
    ],
)
def test_other_schemes_of_tags(tmp_path, tags, wanted):
    data = write_bytes(tmp_path / "a.txt", "".join(f"owl {tag}\n" for tag in tags.split()))
    results = finished(tmp_path, data, **TAGGING).written("results.json")
    assert {name: results[name] for name in results if name.endswith("total")} == wanted
    assert "accuracy" in results and ("f1" in results) == bool(wanted)


def test_it_learns_the_sample_in_windows_and_is_exported_as_a_tagger(tmp_path):
    keys = {"steps": 150, "learning_rate": 0.01, "optimizer": {"name": "adamw"}, "sequence_length": 8}
    job = finished(tmp_path, SAMPLE / "entities", **TAGGING, **keys)
    assert job.written("results.json")["f1"] > 0.9
    assert "evaluation of HOME at phase 1 step 150 | eval_HOME_precision" in job.printed
    run_command([PROGRAM.with_name("bert_model"), "export", job.output, tmp_path / "public"])
    assert "pipeline_tag: token-classification" in (tmp_path / "public/README.md").read_text()
