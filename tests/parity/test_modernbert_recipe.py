"""From raw text to a tiny ModernBERT with its own vocabulary, through the recipe's three phases."""

import os
import signal

import pytest
import torch
import transformers
import yaml
from jobs import ROOT, SAMPLE, Job, assert_same_run, rank_process
from test_bert_model import BERT_MODEL, result_of
from texts import bert_data
from tiny_models import load_whole

TEXT = SAMPLE / "field_guide.txt"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """The shipped config, with a narrower model and a third of its tokens."""
    folder = tmp_path_factory.mktemp("text")
    bert_data("vocab", TEXT, "--type", "bpe", "--size", 600, "--output", folder / "tokenizer")
    bert_data("encode", TEXT, "--tokenizer", folder / "tokenizer", "--output", folder / "shards", "--holdout", 0.05)
    config = yaml.safe_load((ROOT / "configs/modernbert-tiny.yaml").read_text())
    config |= {"device": "cpu", "threads": 1, "tokenizer": str(folder / "tokenizer"), "checkpoint": {"every_steps": 9}}
    config["model"] |= {"hidden_size": 64, "intermediate_size": 64, "attention_output_dropout": 0.1}
    for phase, tokens in zip(config["phases"], ["400K", "50K", "50K"], strict=True):
        phase |= dict.fromkeys(["train_data", "eval_data"], str(folder / "shards")) | {"tokens": tokens}
    return config


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, config):
    job = Job(tmp_path_factory.mktemp("unbroken"), config)
    job.run(ranks=2)
    return job


def test_it_learns_and_transformers_takes_the_longer_context(unbroken):
    assert unbroken.evaluations()[-1]["eval_mlm_loss"] < 3  # the tokens' frequencies alone give over 4
    folders = [unbroken.checkpoint(phase, unbroken.saved_steps(phase)[-1]) for phase in (1, 2, 3)]
    models = [load_whole("ModernBertForMaskedLM", folder) for folder in folders]
    thetas = [model.config.rope_parameters["full_attention"]["rope_theta"] for model in models]
    assert thetas == [10000, 160000, 160000]

    text = max(TEXT.read_text().splitlines(), key=len) + " It eats <mask>."
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders[-1])
    inputs = tokenizer(text, return_tensors="pt")
    assert inputs.input_ids.shape[1] > 3 * unbroken.config["phases"][0]["sequence_length"]
    with torch.no_grad():
        [theirs] = models[-1](**inputs).logits[inputs.input_ids == tokenizer.mask_token_id].softmax(-1)
    [ours] = result_of(BERT_MODEL, "fill-mask", folders[-1], text, "--json", "device=cpu")
    assert [guess["score"] for guess in ours] == pytest.approx(theirs.topk(len(ours)).values.tolist(), rel=1e-4)


def test_a_kill_in_each_phase_changes_no_bit(tmp_path, config, unbroken):
    job = Job(tmp_path, config)
    first, second = (unbroken.saved_steps(phase)[-1] for phase in (1, 2))
    # The first comes while the batch still grows.
    for phase, steps in enumerate([40, first + 11, first + second + 11], 1):
        with job.running(ranks=2, steps=steps) as launcher:
            os.kill(rank_process(launcher, 1), signal.SIGKILL)
            assert launcher.wait() != 0
        assert job.steps()[-1]["phase"] >= phase and job.status()[0] != "finished"
    job.run(ranks=2)
    assert_same_run(job, unbroken)
