"""Checkpoints, pauses and the switch between phases."""

import json
import shutil

import pytest
from jobs import Job, assert_same_run, contents, small_config, trained_contents


@pytest.mark.parametrize("reset_optimizer", [True, False])
@pytest.mark.parametrize(("ranks", "threads"), [(2, 1), (None, 2)])
def test_a_pause_before_at_or_after_the_switch_changes_no_bit(tmp_path, reset_optimizer, ranks, threads):
    config = small_config() | {"threads": threads}
    config["phases"][1]["reset_optimizer"] = reset_optimizer
    unbroken = Job(tmp_path / "unbroken", config)
    unbroken.run(ranks=ranks)
    for steps, place in [(3, (1, 3)), (4, (1, 4)), (5, (2, 1))]:
        job = Job(tmp_path / str(steps), config)
        job.run("--stop-after", steps, ranks=ranks)
        assert job.status() == ("paused", *place)
        job.run(ranks=ranks)
        assert_same_run(job, unbroken)


def test_a_finished_run_does_nothing_more(job, unbroken):
    job.run("--stop-after", 8)
    assert_same_run(job, unbroken)
    before = contents(job.output)
    log = job.run()
    assert "nothing to do" in log and "WARNING" not in log
    assert "had no effect, since the run is finished (seed: 42 -> 1)" in job.run("seed=1")
    assert "nothing to do" in job.run("--phase", 1)
    assert contents(job.output) == before


def test_one_phase_at_a_time_needs_only_that_phases_data(job, unbroken):
    job.run("--phase", 1, "phases.2.train_data=absent")
    assert job.status() == ("paused", 1, 4)
    job.run("--phase", 2, "phases.1.train_data=absent")
    assert_same_run(job, unbroken)


@pytest.mark.parametrize("arguments", [["--phase", 2], []])
@pytest.mark.parametrize("weights_only", [False, True])
def test_phase_2_starts_from_a_copy_named_step_0(job, unbroken, arguments, weights_only):
    left_out = shutil.ignore_patterns("optimizer*", "trainer*") if weights_only else None
    shutil.copytree(unbroken.checkpoint(1, 4), job.checkpoint(2, 0), ignore=left_out)
    job.run(*arguments, "checkpoint={every_steps: 1, keep: 1}")
    assert trained_contents(job.checkpoint(2, 4)) == trained_contents(unbroken.checkpoint(2, 4))
    assert job.saved_steps(2) == [0, 4]


def test_phase_2_never_starts_from_random_weights(job, unbroken):
    assert "phase-2/global_step_0" in job.error("--phase", 2)
    assert not job.output.exists()
    job.run("--phase", 2, f"init_from={unbroken.checkpoint(1, 4)}")
    assert trained_contents(job.checkpoint(2, 4)) == trained_contents(unbroken.checkpoint(2, 4))


def test_phase_2_warns_of_an_unfinished_phase_1(job):
    job.run("--stop-after", 2)
    assert "phase 1 stopped at step 2 of 4" in job.run("--phase", 2)
    assert job.status() == ("finished", 2, 4)


def test_a_copy_under_its_old_name_is_not_taken_for_phase_2(job, unbroken):
    shutil.copytree(unbroken.checkpoint(1, 4), job.checkpoint(2, 4))
    assert "name it global_step_0" in job.error()


def test_a_checkpoint_wins_over_init_from_and_outlives_it(job, unbroken, tmp_path):
    start = shutil.copytree(unbroken.checkpoint(1, 4), tmp_path / "start")
    job.run(f"init_from={start}", "--stop-after", 1)
    shutil.rmtree(start)
    assert f"resuming from {job.checkpoint(1, 1)}" in job.run(f"init_from={start}")


def test_pruning_keeps_the_newest_the_best_and_what_is_not_ours(job):
    job.config["phases"] = [job.config["phases"][0] | {"steps": 8, "warmup_steps": 8, "learning_rate": 3}]
    notes = job.checkpoint(1, 1).parent / "global_step_1_notes"
    notes.mkdir(parents=True)
    job.run("checkpoint={every_steps: 1, keep: 2}", "eval.every_steps=1")
    notes.rmdir()
    best = min(job.evaluations(), key=lambda record: record["eval_mlm_loss"])["step"]
    assert best < 7
    assert job.saved_steps(1) == [best, 7, 8]


def test_saves_by_the_clock(job):
    job.run("checkpoint={every_steps: 0, every_minutes: 1e-9, keep: 9}", ranks=2)
    assert job.saved_steps(1) == [1, 2, 3, 4]


def flip_byte(path, offset=-10):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("file", ["model.safetensors", "optimizer.safetensors", "trainer_state.json"])
def test_a_damaged_checkpoint_is_passed_over_and_kept(job, unbroken, file):
    job.run("checkpoint.every_steps=2", "--stop-after", 4)
    flip_byte(job.checkpoint(1, 4) / file)
    assert "global_step_4 cannot be used" in job.run()
    assert_same_run(job, unbroken)
    assert (job.checkpoint(1, 4).parent / "damaged-1-global_step_4").is_dir()


def test_it_never_starts_again_over_damaged_checkpoints(job):
    job.run("--stop-after", 2)
    flip_byte(job.checkpoint(1, 2) / "model.safetensors")
    before = contents(job.output)
    assert "no earlier checkpoint" in job.error()
    assert contents(job.output) == before


def test_a_key_that_only_one_side_sets_is_a_change_too(job):
    job.run("--stop-after", 1)
    assert "model.classifier_dropout: not set -> 0.2" in job.error("model.classifier_dropout=0.2")
    job.run("model.classifier_dropout=0.2", "--accept-changes", "--stop-after", 1)
    assert "model.classifier_dropout: 0.2 -> not set" in job.error()


def test_changed_settings_are_shown_and_need_consent(job, tmp_path):
    job.run("--stop-after", 2)
    message = job.error("phases.1.global_batch_size=12", "seed=1")
    assert "global_batch_size: 11 -> 12" in message and "seed: 42 -> 1" in message
    assert "hidden_size is 64" in job.error("model.hidden_size=64", "--accept-changes")
    moved = shutil.copytree(job.config["phases"][0]["train_data"], tmp_path / "moved")
    job.run(f"phases.1.train_data={moved}", "--stop-after", 1)
    job.run("phases.1.global_batch_size=12", "--accept-changes")
    assert json.loads((job.checkpoint(1, 4) / "trainer_state.json").read_text())["samples"] == 3 * 11 + 12
