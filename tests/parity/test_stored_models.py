"""Models as transformers and the Hub store them. A dry run refuses whatever weights a run would."""

import json
import shutil

import pytest
import torch
from jobs import PROGRAM, SAMPLE, Job, run_command
from safetensors.torch import load_file, save_file
from tiny_models import TOKENS, save_model

HEADS = {"Bert": "cls.predictions", "Albert": "predictions"}
WORD_TABLE = "bert.embeddings.word_embeddings.weight"


def starting_from(folder, family="Bert", **keys):
    save_model(folder / "start", f"{family}ForPreTraining", num_hidden_layers=1, **keys)
    job = Job(folder)
    del job.config["model"], job.config["tokenizer"]
    job.config |= {"init_from": str(folder / "start"), "phases": job.config["phases"][:1]}
    return job


def change_weights(folder, change):
    weights = load_file(folder / "model.safetensors")
    changed = weights | change(weights)
    save_file({name: value for name, value in changed.items() if value is not None}, folder / "model.safetensors")


@pytest.mark.parametrize("family", HEADS)
@pytest.mark.parametrize(("trained", "zeros"), [("bias", "decoder.bias"), ("decoder.bias", "bias")])
def test_an_output_bias_of_zeros_gives_way_to_the_trained_one(tmp_path, family, trained, zeros):
    job, head = starting_from(tmp_path, family), HEADS[family]
    command = [PROGRAM.with_name("bert_model"), "fill-mask", tmp_path / "start", "the [MASK]", "device=cpu", "--json"]
    expected = run_command(command)
    bias = load_file(tmp_path / "start/model.safetensors")[f"{head}.bias"]
    change_weights(tmp_path / "start", lambda _: {f"{head}.bias": bias, f"{head}.decoder.bias": bias.clone()})
    assert run_command(command) == expected

    change_weights(tmp_path / "start", lambda _: {f"{head}.{zeros}": torch.zeros_like(bias)})
    note = f"{head}.{zeros} is all zeros and was left out. The trained {head}.{trained} is used"
    warning, guesses = run_command(command).split("\n", 1)
    assert note in warning and guesses == expected
    assert note in job.run("--dry-run") and note in job.run()


FAULTS = {
    "differ, but they are one tensor": lambda w: {"cls.predictions.decoder.bias": w["cls.predictions.bias"] + 1},
    "decoder.weight differ": lambda w: {"cls.predictions.decoder.weight": torch.zeros_like(w[WORD_TABLE])},
    "holds a NaN": lambda w: {WORD_TABLE: w[WORD_TABLE] * torch.nan},
    "not quantised": lambda w: {WORD_TABLE: w[WORD_TABLE].to(torch.int8)},
    "has shape [3]": lambda _: {"bert.pooler.dense.bias": torch.zeros(3)},
    "lacks the tensor": lambda _: {WORD_TABLE: None},
    "has no place for": lambda _: {"bert.encoder.layer.7.output.dense.bias": torch.zeros(64)},
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_dry_run_refuses_the_weights_that_a_run_refuses(tmp_path, words):
    job = starting_from(tmp_path)
    change_weights(tmp_path / "start", FAULTS[words])
    assert words in job.error("--dry-run") and words in job.error()


def test_a_dry_run_reads_the_weights_that_a_run_would_start_from(tmp_path):
    job = starting_from(tmp_path)
    shutil.copytree(tmp_path / "start", job.checkpoint(1, 0))
    (job.checkpoint(1, 0) / "model.safetensors").write_text("version https://git-lfs")
    assert "git lfs pull" in job.error("--dry-run") and "git lfs pull" in job.error()
    shutil.rmtree(job.output)
    job.run("--stop-after", 1)
    (tmp_path / "start/model.safetensors").unlink()
    assert "in order" in job.run("--dry-run") and "resuming from" in job.run()


@pytest.mark.parametrize("problem", [None, "single_label_classification", "multi_label_classification"])
def test_a_classifier_for_another_problem_is_warned_of(tmp_path, problem):
    save_model(tmp_path / "start", "BertForSequenceClassification", num_hidden_layers=1, problem_type=problem)
    (tmp_path / "rows.tsv").write_text("sentence\tlabel\nthe owl\tLABEL_0\nthe fox\tLABEL_1\n")
    config = {"task": "classification", "init_from": str(tmp_path / "start"), "eval_data": str(tmp_path / "rows.tsv")}
    config |= {"device": "cpu", "epochs": 0, "sequence_length": 16, "global_batch_size": 2, "learning_rate": 0}
    assert ("problem_type" in Job(tmp_path, config).run()) == (problem == "multi_label_classification")


def saved(job, step, name, key):
    return json.loads((job.checkpoint(1, step) / name).read_text())[key]


def test_the_tokenizer_says_which_token_pads(tmp_path):
    job = starting_from(tmp_path, pad_token_id=7)
    assert "has pad_token_id 7, but the tokenizer has 0" in job.run()
    assert saved(job, 4, "config.json", "pad_token_id") == TOKENS.index("[PAD]")

    job.output = tmp_path / "began otherwise"
    assert "pad_token_id" not in job.run("--stop-after", 1, "model.pad_token_id=7")
    assert "resuming from" in job.run() and saved(job, 4, "config.json", "pad_token_id") == 7


def test_a_stand_in_for_padding_is_not_taken_for_a_padding_token(job):
    (job.folder / "vocab.txt").write_text((SAMPLE / "vocab.txt").read_text().replace("[PAD]", "[unused]"))
    job.run("--stop-after", 1, f"tokenizer={job.folder / 'vocab.txt'}")
    assert saved(job, 1, "tokenizer_config.json", "pad_token") == "[UNK]"
    again = Job(job.folder / "again")
    again.run("--stop-after", 1, f"tokenizer={job.checkpoint(1, 1)}")
    assert saved(again, 1, "config.json", "pad_token_id") is None


@pytest.mark.parametrize(("stated", "written"), [(48, 48), (16, 64), (512, 64)])
def test_a_lower_length_limit_stays_if_the_run_keeps_to_it(tmp_path, stated, written):
    job = starting_from(tmp_path)
    (tmp_path / "start/tokenizer_config.json").write_text(json.dumps({"model_max_length": stated}))
    job.run("--stop-after", 1)
    assert saved(job, 1, "tokenizer_config.json", "model_max_length") == written
