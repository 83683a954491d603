"""Whole documents of up to 8,192 tokens, other shares of masks, and a phase that extends the context."""

import json
import re

import pytest
from jobs import PROGRAM, SAMPLE, Job, assert_same_run, run_command, small_config, trained_contents, warnings
from texts import bert_data, read_documents, refusal

ROTARY = {"model_type": "modernbert", "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1}
ROTARY |= {"intermediate_size": 16, "global_rope_theta": 100, "initializer_range": 0.3}


def encode(folder, sentence_counts):
    """Each sentence has 10 tokens."""
    sentence = "the owl lives in the forest and the fox .\n"
    (folder / "text.txt").write_text("\n".join(sentence * count for count in sentence_counts))
    options = ["--tokenizer", SAMPLE / "vocab.txt", "--layout", "sentences", "--output", folder / "shards"]
    bert_data("encode", folder / "text.txt", *options)
    assert [sum(map(len, text)) for text in read_documents(folder / "shards")] == [10 * n for n in sentence_counts]
    return folder / "shards"


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("short"), [1, 2, 3, 5, 9] * 8)


def rotary_job(folder, data, *phases):
    usual = {"train_data": str(data), "sequence_length": 64, "global_batch_size": 6, "steps": 2, "learning_rate": 0.01}
    return Job(folder, small_config() | {"model": ROTARY, "phases": [usual | phase for phase in phases]})


def evaluate(model, data, *settings, **options):
    return run_command([PROGRAM.with_name("bert_model"), "evaluate", model, data, "device=cpu", *settings], **options)


def scores(*arguments):
    output = evaluate(*arguments)
    return json.loads(output[output.index("{") :])


def test_an_epoch_serves_each_document_once_and_whole_up_to_the_length(tmp_path):
    data = encode(tmp_path, [819, 1, 3, 1000, 420, 2])
    report = bert_data("inspect", data, "--whole-documents", "--sequence-length", 8192)
    assert "sequences: 7 an epoch" in report and re.search(r"sequence lengths: mean .*, from 12 to 8192", report)
    job = rotary_job(tmp_path, data, {"sequence_length": 8192, "global_batch_size": 1, "steps": None, "epochs": 1})
    assert "6 whole documents in 1 shard" in job.run()
    assert sorted(step["tokens"] for step in job.steps()) == [12, 22, 32, 1812, 4202, 8192, 8192]


def test_documents_in_one_pass_do_not_see_each_other(tmp_path, short):
    job = rotary_job(tmp_path, short, {})
    job.run()
    settings = (job.checkpoint(1, 2), short, "sequence_length=null")
    alone, together = (scores(*settings, f"micro_batch_size={size}") for size in (1, "auto"))
    assert alone["sequences"] == 40 and together == pytest.approx(alone, rel=1e-6)
    assert scores(job.checkpoint(1, 2), short, "eval.max_sequences=17", "sequence_length=32")["sequences"] == 17


def test_other_families_get_whole_documents_only_if_they_ask(tmp_path, short):
    unbroken, job = (rotary_job(tmp_path / name, short, {"steps": 12, "eval_data": str(short)}) for name in "ab")
    for each in (unbroken, job):
        each.config |= {"model": small_config()["model"], "reproducible": True}
        each.config["phases"][0] |= {"sentence_task": "none", "whole_documents": True}
    unbroken.run()
    job.run("--stop-after", 5, ranks=3)
    assert ", whole_documents -> " in job.error("phases.1.whole_documents=auto")
    job.run(ranks=2)
    assert_same_run(job, unbroken)
    assert {step["sequences"] for step in job.steps()} == {6} and job.steps()[-1]["epoch"] == 2
    state = json.loads((job.checkpoint(1, 12) / "trainer_state.json").read_text())
    assert state["samples"] == 12 * 6 < state["position"]
    assert "holds finished rows" in Job(tmp_path / "c", job.config).error(f"phases.1.train_data={SAMPLE / 'seq32'}")


def test_the_shares_of_masks_hold_in_training_evaluation_and_inspection(tmp_path, short):
    options = ["--mlm-probability", 0.3, "--mask-replace-prob", 0.5, "--random-replace-prob", 0.3]
    report = re.search(
        r"masked: (.*)% of the tokens, of which (.*)% .MASK., (.*)% kept", bert_data("inspect", short, *options)
    )
    assert list(map(float, report.groups())) == pytest.approx([30, 50, 20], abs=1.5)
    job = rotary_job(tmp_path, short, {"mlm_probability": 0.5, "eval_data": str(short)})
    job.config["eval"] = {}
    job.run()
    settings = (job.checkpoint(1, 2), short, "sequence_length=128")
    assert scores(*settings)["masked_tokens"] == 8 * (6 + 11 + 16 + 26 + 46)
    assert scores(*settings, "mlm_probability=null")["masked_tokens"] == 8 * (2 + 3 + 5 + 8 + 14)
    same = scores(job.checkpoint(1, 2), short)
    assert job.evaluations()[-1]["eval_mlm_loss"] == pytest.approx(same["mlm_loss"], rel=1e-6)


def test_pre_masked_shards_never_ignore_them_in_silence(job):
    told = warnings(job.run("phases.1.mlm_probability=0.3", "--stop-after", 1))
    assert [re.search(r"(\w+): \S+ is pre-masked", line)[1] for line in told] == ["train_data", "eval_data"]
    assert "is pre-masked" in evaluate(job.checkpoint(1, 1), SAMPLE / "seq32", "mask_replace_prob=0.5", status=2)
    assert "--mlm-probability needs token shards" in refusal("inspect", SAMPLE / "seq32", "--mlm-probability", 0.3)
    assert "at most 1" in refusal("inspect", SAMPLE / "seq32", "--mask-replace-prob", 0.95)


def test_a_phase_computes_with_its_own_theta_and_hands_it_on(tmp_path, short):
    phases = ({"sequence_length": 32}, {"global_rope_theta": 160000, "eval_data": str(short)}, {})
    unbroken, job = (rotary_job(tmp_path / name, short, *phases) for name in ("unbroken", "paused"))
    unbroken.run("eval.max_sequences=1000")
    thetas = [json.loads((unbroken.checkpoint(phase, 2) / "config.json").read_text()) for phase in (1, 2, 3)]
    assert [config["global_rope_theta"] for config in thetas] == [100, 160000, 160000]
    stored = scores(unbroken.checkpoint(2, 2), short, "sequence_length=64")
    assert unbroken.evaluations()[0]["eval_mlm_loss"] == pytest.approx(stored["mlm_loss"], rel=1e-6)

    for _ in range(6):
        job.run("eval.max_sequences=1000", "--stop-after", 1)
        if job.status() == ("paused", 2, 1):
            assert "model.global_rope_theta: 160000.0 -> 5.0" in job.error("phases.2.global_rope_theta=5")
            kept = Job(tmp_path / "kept", job.config)
            kept.run("phases.2.global_rope_theta=null", "--stop-after", 3)
            assert kept.steps()[1]["loss"] == job.steps()[1]["loss"]
            assert kept.steps()[2]["loss"] != pytest.approx(job.steps()[2]["loss"], rel=1e-4)
    assert_same_run(job, unbroken)
    assert warnings(job.run()) == []

    continued = rotary_job(tmp_path / "continued", short, {}, {}, {})
    continued.config |= {"model": {}, "init_from": str(unbroken.checkpoint(2, 2))}
    continued.run("--phase", 3)
    assert trained_contents(continued.checkpoint(3, 2)) == trained_contents(unbroken.checkpoint(3, 2))
