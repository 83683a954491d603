"""`freeze`, against PyTorch with requires_grad off."""

import re
from fnmatch import fnmatchcase

import pytest
from jobs import Job, trained_contents, warnings
from safetensors.numpy import load_file
from test_families import masked_lm_job
from test_other_models import assert_same_training, on_both_back_ends
from tiny_models import save_model, sentences

LOWER_HALF = ["*.embeddings.*", "*.layer.0.*"]


def is_frozen(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def moments_of(job, phase, step):
    return load_file(job.checkpoint(phase, step) / "optimizer.safetensors")


@on_both_back_ends
@pytest.mark.parametrize(
    "patterns",
    [
        LOWER_HALF,
        ["roberta.*"],
        ["*.query.*", "*.position_embeddings.*", "*LayerNorm.weight", "*.layer.1.*.bias", "lm_head.bias"],
    ],
    ids=["lower half", "encoder", "scattered"],
)
def test_five_steps(tmp_path, launch, patterns):
    model = save_model(tmp_path / "start", "RobertaForMaskedLM", hidden_size=34)
    for name, weight in model.named_parameters():
        weight.requires_grad = not is_frozen(name, patterns)
    job, inputs = masked_lm_job(tmp_path, model.config.vocab_size)
    job.config |= {"freeze": patterns, "gradient_checkpointing": "gpus" in launch}
    assert_same_training(job, launch, model, lambda: model(**inputs).loss)
    trained = [name for name, weight in model.named_parameters() if weight.requires_grad]
    assert set(moments_of(job, 1, 5)) == {prefix + name for prefix in ("exp_avg.", "exp_avg_sq.") for name in trained}


def test_a_resume_repeats_the_bits_on_other_ranks(job, tmp_path):
    job.config |= {"freeze": [*LOWER_HALF, "*.value.*"], "reproducible": True, "checkpoint": {"every_steps": 1}}
    for phase in job.config["phases"]:
        phase |= {"micro_batch_size": 2, "reset_optimizer": False}
    unbroken = Job(tmp_path / "unbroken", job.config)
    assert "freeze: 25 of 62 tensors stay as they are" in unbroken.run()
    job.run("--stop-after", 3, ranks=2)
    assert "freeze" in job.error("freeze=[]")
    job.run(ranks=3)
    assert trained_contents(job.checkpoint(2, 4)) == trained_contents(unbroken.checkpoint(2, 4))


def test_tensors_that_thaw_start_without_moments(job):
    job.run("--stop-after", 2, "freeze='*.embeddings.*'")
    assert "no moments of 5 tensors" in job.run("--stop-after", 1, "--accept-changes")
    name = "bert.embeddings.word_embeddings.weight"
    assert (job.weights(1, 2)[name] != job.weights(1, 3)[name]).any()
    assert f"exp_avg.{name}" in moments_of(job, 1, 3).keys() - moments_of(job, 1, 2).keys()


def test_a_dry_run_counts_what_is_spared(job):
    def plan(*settings):
        log = job.run("--dry-run", "--gpu", "h100", "device=cuda", "model.hidden_size=2048", *sizes, *settings)
        patterns = [r"take ([\d.]+) MiB", r"disk: ([\d.]+) MiB", r"phase 1: (\d+) sequences/s"]
        return [float(re.search(pattern, log)[1]) for pattern in patterns]

    sizes = ["model.num_attention_heads=32", "model.num_hidden_layers=2"]
    (memory, disk, speed), frozen = plan(), plan("freeze=[bert.e*]")
    share = 8.7 / 43.2  # of the parameters, in the pooler and the heads
    assert frozen[0] == pytest.approx(memory * (6 + 12 * share) / 18, rel=0.01)
    assert frozen[1] == pytest.approx(disk * (1 + 2 * share) / 3, rel=0.01)
    assert frozen[2] > 1.5 * speed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["freeze=[bert.*, decoder]"], "'decoder' matches no tensor"),
        (["freeze=embeddings"], "Try '*embeddings*'"),
        (["freeze=[bert.*, cls.*]"], "leaves phase 1 no tensor to train"),
        (["freeze=[bert.e*, cls.predictions.*]", "phases.2.sentence_task=none"], "leaves phase 2 no tensor"),
    ],
)
def test_patterns_that_match_nothing_or_everything_are_refused(job, settings, message):
    assert message in job.error(*settings) and message in job.error(*settings, "--dry-run")
    assert not job.output.exists()


def test_a_classifier_is_trained_on_a_frozen_encoder(tmp_path):
    start = save_model(tmp_path / "start", "DistilBertForMaskedLM").state_dict()
    rows = [f"{text}\t{i % 2}\n" for i, text in enumerate(sentences(8))]
    (tmp_path / "rows.tsv").write_text("".join(["sentence\tlabel\n", *rows]))
    config = {"task": "classification", "device": "cpu", "init_from": str(tmp_path / "start"), "steps": 2}
    config |= {"train_data": str(tmp_path / "rows.tsv"), "sequence_length": 64, "freeze": ["distilbert.*"]}
    job = Job(tmp_path, config)
    assert warnings(job.run()) == []
    changed = {
        name for name, value in job.weights(1, 2).items() if name not in start or (value != start[name].numpy()).any()
    }
    assert changed == {"pre_classifier.weight", "pre_classifier.bias", "classifier.weight", "classifier.bias"}
    assert "pre_classifier.weight, which will therefore stay random" in Job(tmp_path / "other", config).run(
        "freeze=pre_*"
    )
