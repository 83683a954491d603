"""Every program takes the case of a bare vocabulary alike."""

import json
import shutil

import pytest
from jobs import Job
from texts import as_sentences, bert_data, tokenize
from tiny_models import TOKENS, sentences

SIZE = 400
LOWER, CAPITAL = TOKENS.index("owl"), len(TOKENS)


def write_vocabulary(folder, capitals):
    """Of SIZE tokens. The first with a capital is Owl."""
    tokens = [*TOKENS, *["Owl", *(f"Q{i}" for i in range(capitals))][:capitals]]
    (folder / "vocab.txt").write_text("\n".join(tokens + [f"q{i}" for i in range(SIZE - len(tokens))]))
    return folder / "vocab.txt"


def pretraining(folder, vocabulary, *flags):
    """Also returns what encode printed."""
    (folder / "corpus.txt").write_text(as_sentences([sentences(4, seed) for seed in range(12)]))
    printed = bert_data(
        "encode", folder / "corpus.txt", "--tokenizer", vocabulary, "--output", folder / "shards", *flags
    )
    job = Job(folder / "pretraining")
    job.config["tokenizer"] = str(vocabulary)
    job.config["phases"] = [job.config["phases"][0] | {"train_data": str(folder / "shards"), "eval_data": None}]
    return job, printed


def finetuning(folder, vocabulary, model):
    rows = [{"sentence": f"Owl {text}", "label": "ab"[i % 2]} for i, text in enumerate(sentences(8))]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    config = {"task": "classification", "device": "cpu", "threads": 1, "self_check": False, "model": model}
    config |= {"tokenizer": str(vocabulary), "train_data": str(folder / "rows.jsonl"), "sequence_length": 32}
    return Job(folder / "finetuning", config | {"global_batch_size": 4, "steps": 2, "learning_rate": 0.01})


def id_of_owl(scratch, tokenizer):
    return tokenize(scratch, ["Owl"], "--tokenizer", tokenizer)[0][0]


@pytest.mark.parametrize(
    ("capitals", "wanted", "warns"), [(0, LOWER, False), (2, LOWER, False), (19, LOWER, True), (20, CAPITAL, False)]
)
def test_a_vocabulary_is_cased_from_five_percent_of_capitals(tmp_path, capitals, wanted, warns):
    vocabulary = write_vocabulary(tmp_path, capitals)
    first, encoded = pretraining(tmp_path, vocabulary)
    second = finetuning(tmp_path, vocabulary, first.config["model"])
    for printed in (encoded, first.run(), second.run()):
        assert ("has capitals in 4.8% of its tokens" in printed) == ("capitals" in printed) == warns
    for tokenizer in (vocabulary, tmp_path / "shards/tokenizer", first.checkpoint(1, 4), second.output / "model"):
        assert id_of_owl(tmp_path, tokenizer) == wanted


def test_shards_and_weights_that_were_made_cased_stay_so(tmp_path):
    vocabulary = write_vocabulary(tmp_path, 2)
    first, _ = pretraining(tmp_path, vocabulary, "--cased")
    shutil.rmtree(tmp_path / "shards/tokenizer")
    assert "is taken for cased, since" in first.run("--stop-after", 2)
    assert "resuming from" in first.run()
    second = finetuning(tmp_path, vocabulary, first.config["model"])
    assert "is taken for cased, since" in second.run(f"init_from={first.checkpoint(1, 4)}")
    assert id_of_owl(tmp_path, first.checkpoint(1, 4)) == id_of_owl(tmp_path, second.output / "model") == CAPITAL


def test_fine_tuning_that_began_cased_resumes_so(tmp_path):
    job = finetuning(tmp_path, write_vocabulary(tmp_path, 2), Job(tmp_path).config["model"])
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    job.run("--stop-after", 1)
    (tmp_path / "tokenizer_config.json").unlink()
    assert "resuming from" in job.run()
    assert id_of_owl(tmp_path, job.output / "model") == CAPITAL


def test_settings_that_lower_case_a_cased_vocabulary_by_default_are_warned_of(tmp_path):
    vocabulary = write_vocabulary(tmp_path, 100)
    for config, warns in (("{}", True), ('{"do_lower_case": true}', False)):
        (tmp_path / "tokenizer_config.json").write_text(config)
        assert id_of_owl(tmp_path, vocabulary) == LOWER
        assert ("has capitals in 25.0%" in bert_data("tokenize", "--tokenizer", vocabulary, vocabulary)) == warns
