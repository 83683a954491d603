"""Micro-batches, global batches and phases that are measured in real tokens."""

import json
import re
import signal

import numpy as np
import pytest
import shards
from jobs import Job, assert_agree, assert_same_run, fault, small_config, trained_contents, warnings


def config_with(**keys):
    """One phase, on rows of up to 32 tokens. A key that is None is not set."""
    config = small_config()
    config["phases"] = [config["phases"][0] | keys]
    return config


def by_tokens(**keys):
    sizes = {"global_batch_size": None, "global_batch_tokens": 300, "batch_warmup": {"from": 60, "steps": 4}}
    return config_with(steps=None, tokens="2K", **sizes | keys)


def column(job, name):
    return [step[name] for step in job.steps()]


@pytest.mark.parametrize(("ranks", "tokens"), [(None, 64), (3, 100)])
def test_any_bound_on_a_pass_gives_the_same_model(job, unbroken, ranks, tokens):
    log = job.run(*(f"phases.{phase}.micro_batch_tokens={tokens}" for phase in (1, 2)), ranks=ranks)
    assert f"({tokens} tokens in up to" in log
    assert_agree(job, unbroken)


def test_rows_that_are_short_or_densely_masked_overflow_no_buffer(tmp_path):
    """The shard is 64 wide and lists 16 masks, but most rows have 4 tokens, of which 3 are masked."""
    rows = shards.random_rows(60, width=64)
    rows["input_mask"][1:, 4:] = rows["masked_lm_positions"][1:] = 0
    rows["input_mask"][1:, :4] = 1
    rows["masked_lm_positions"][1:, :3] = [1, 2, 3]
    data = str(shards.write_shard(tmp_path / "rows.hdf5", rows))
    config = config_with(train_data=data, eval_data=data, sequence_length=64, global_batch_size=60, steps=2)
    by_rows, bounded = Job(tmp_path / "rows", config), Job(tmp_path / "tokens", config)
    by_rows.run("phases.1.micro_batch_size=60")
    bounded.run("phases.1.micro_batch_tokens=128", "phases.1.micro_batch_size=60")
    assert_agree(bounded, by_rows)


def test_memory_goes_by_a_pass_s_tokens_and_not_by_its_longest_row(tmp_path):
    def planned(length, *arguments, status=0):
        job = Job(
            tmp_path, config_with(train_data=None, eval_data=None, sequence_length=length, global_batch_size=4096)
        )
        job.config["model"] |= {"hidden_size": 512, "num_attention_heads": 8, "max_position_embeddings": 8192}
        return job.run("--dry-run", "--gpu", "A100-SXM-40GB", "device=cuda", *arguments, status=status)

    logs = [planned(length, "phases.1.micro_batch_tokens=16384") for length in (128, 8192)]
    short, long = (float(re.search(r"memory ([\d.]+) MiB", log)[1]) for log in logs)
    assert long == pytest.approx(short, rel=0.02)
    assert "2 full rows (16384 tokens in up to 1024 sequences)" in planned(8192)
    fitting = re.search(r"phases.1.micro_batch_tokens=\d+", planned(8192, "phases.1.micro_batch_tokens=30M", status=2))
    assert "nothing was written" in planned(8192, fitting[0])


def test_a_phase_ends_with_the_step_that_reaches_its_tokens(tmp_path):
    job = Job(tmp_path, by_tokens(warmup_steps=None, warmup_tokens=500))
    planned = job.run("--dry-run")
    assert warnings(job.run()) == []
    tokens, seen = column(job, "tokens"), column(job, "phase_tokens")
    bounds = [60, 120, 180, 240] + [300] * (len(tokens) - 4)
    assert all(bound - 32 < count <= bound for count, bound in zip(tokens, bounds, strict=True))
    assert seen == list(np.cumsum(tokens)) and seen[-2] < 2000 <= seen[-1]
    assert column(job, "lr").index(0.01) == np.searchsorted(seen, 500) + 1
    assert f"phase 1: {len(tokens)} steps |" in planned and "global batch 300 tokens (from 60, over 4 steps)" in planned
    state = json.loads((job.checkpoint(1, len(tokens)) / "trainer_state.json").read_text())
    assert (state["tokens"], state["samples"]) == (seen[-1], sum(column(job, "sequences")))


def test_a_batch_of_sequences_grows_and_epochs_allow_for_that(tmp_path):
    job = Job(tmp_path, config_with(steps=None, epochs=0.05, batch_warmup={"from": 3, "steps": 4}))
    rows = int(re.search(r"(\d+) sequences in \d shard", job.run(ranks=2))[1])
    sizes = column(job, "sequences")
    assert sizes[:6] == [3, 5, 7, 9, 11, 11] and sum(sizes[:-1]) < round(0.05 * rows) <= sum(sizes)


def test_a_batch_s_warm_up_may_be_given_in_tokens(tmp_path):
    job = Job(tmp_path, config_with(steps=12, batch_warmup={"from": 2, "tokens": 1500}))
    job.run()
    growing = [step for step in job.steps() if step["sequences"] < 11]
    assert growing[-1]["phase_tokens"] == pytest.approx(1500, rel=0.1)


@pytest.mark.parametrize("reproducible", [False, True])
def test_kills_and_other_rank_counts_keep_the_batches(tmp_path, reproducible):
    config = by_tokens(micro_batch_tokens=70, eval_data=None) | {
        "reproducible": reproducible,
        "checkpoint": {"every_steps": 2},
    }
    unbroken, killed, moved = (Job(tmp_path / name, config) for name in ("unbroken", "killed", "moved"))
    unbroken.run()
    killed.run("--stop-after", 3)
    killed.run(status=-signal.SIGKILL, environment=fault("write", "metrics.jsonl", first=3, signal=signal.SIGKILL))
    killed.run()
    assert_same_run(killed, unbroken)
    moved.run("--stop-after", 2, ranks=3)
    moved.run(ranks=2)
    assert column(moved, "tokens") == column(unbroken, "tokens")
    assert_agree(moved, unbroken)
    last = unbroken.status()[1:]
    assert (trained_contents(moved.checkpoint(*last)) == trained_contents(unbroken.checkpoint(*last))) == reproducible


def test_another_batch_on_a_resume_is_told_to_move_the_budget_s_end(tmp_path):
    job = Job(tmp_path, by_tokens(eval_data=None))
    job.run("--stop-after", 2)
    assert "phase.global_batch_tokens: 300 -> 900" in job.error("phases.1.global_batch_tokens=900")
    log = job.run("phases.1.global_batch_tokens=900", "--accept-changes")
    assert f"now ends at step {len(job.steps())} in place of" in log


def test_the_benchmark_counts_the_tokens_of_the_whole_phase(tmp_path):
    job = Job(tmp_path, by_tokens(global_batch_tokens=3200, batch_warmup={"from": 320, "steps": 5000}))
    result = json.loads(job.run("phases.1.tokens=50M", "--benchmark", 1).splitlines()[-1])
    assert result["hours_for_phase"] * 3600 * result["tokens_per_second"] == pytest.approx(50e6, rel=0.005)


def test_fp16_s_loss_scale_grows_with_the_batch(tmp_path):
    job = Job(tmp_path, config_with(steps=3, global_batch_size=4, batch_warmup={"from": 1, "steps": 2}, eval_data=None))
    job.config["model"]["num_hidden_layers"] = 1
    job.run("precision=fp16", gpus="")
    scales = column(job, "loss_scale")
    assert column(job, "overflows") == [0, 0, 0] and scales == [scales[0] * size for size in (1, 2, 4)]


def test_fine_tuning_takes_them_too(tmp_path):
    draws = np.random.default_rng(0)
    rows = "".join(f"{' '.join(['owl'] * draws.integers(1, 30))},{row % 2}\n" for row in range(40))
    (tmp_path / "rows.csv").write_text("text,label\n" + rows)
    config = {key: value for key, value in small_config().items() if key not in ("phases", "eval")}
    config |= dict.fromkeys(["train_data", "eval_data"], str(tmp_path / "rows.csv"))
    config |= {"task": "classification", "sequence_length": 32, "epochs": 1, "global_batch_tokens": 200}
    whole, cut = Job(tmp_path / "whole", config), Job(tmp_path / "cut", config)
    whole.run()
    cut.run("micro_batch_tokens=40", ranks=2)
    assert max(column(cut, "tokens")) <= 200 and sum(column(cut, "sequences")[:-1]) < 40 <= sum(
        column(cut, "sequences")
    )
    assert cut.written("results.json") == pytest.approx(whole.written("results.json"), rel=1e-5)
    assert "fine-tuning masks no token" in cut.error("mlm_probability=0.3")
