"""--branch-from, and changes to a run that has already trained."""

import json
import re
import shutil
import signal

import pytest
from jobs import PROGRAM, ROOT, SAMPLE, Job, assert_same_run, contents, fault, run_command, warnings
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("parent"))
    job.config["checkpoint"] = {"every_steps": 1, "keep": 4}
    job.config["eval"] |= {"every_steps": 2, "at_start": True}
    job.config["phases"][1]["reset_optimizer"] = False
    job.run()
    return job


@pytest.fixture
def branch(parent, tmp_path):
    """A job with the parent's config. It may change nothing of the parent's, not even a time."""

    def snapshot():
        return contents(parent.output), {path: path.lstat().st_mtime_ns for path in parent.output.rglob("*")}

    before = snapshot()
    yield Job(tmp_path / "branch", parent.config)
    assert snapshot() == before


@pytest.fixture
def twin(parent, tmp_path):
    """A copy of the parent, to do things to."""
    job = Job(tmp_path / "twin", parent.config)
    shutil.copytree(parent.output, job.output, symlinks=True)
    return job


@pytest.mark.parametrize(("phase", "step"), [(1, 1), (1, 2), (1, 4), (2, 3), (2, 4)])
def test_a_branch_with_no_changes_ends_on_its_parent_s_bits(parent, branch, phase, step):
    log = branch.run("--branch-from", parent.checkpoint(phase, step))
    assert ("no step to take" if (phase, step) == (2, 4) else "with no changes") in log
    assert not warnings(log)
    assert_same_run(branch, parent)
    ours, theirs = branch.written("run.json"), parent.written("run.json")
    assert ours["id"] != theirs["id"] == ours["branched_from"]["id"]
    assert (ours["branched_from"]["phase"], ours["branched_from"]["step"]) == (phase, step)
    assert ours["launches"][0]["command"] == theirs["launches"][0]["command"]
    events = EventAccumulator(str(branch.output / "tensorboard/phase-1")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [1, 2, 3, 4]


def test_a_branch_on_two_ranks_says_what_it_changed(parent, branch):
    changes = ["phases.1.learning_rate=0.001", "phases.2.steps=3", f"phases.1.train_data={SAMPLE}/seq32/*_0.hdf5"]
    log = branch.run("--branch-from", parent.checkpoint(1, 2), *changes, ranks=2)
    said = branch.written("run.json")["branched_from"]["changes"]
    assert [change.split(":")[0] for change in said] == ["phase.learning_rate", "phase.train_data", "phases.2.steps"]
    assert "; ".join(said) in log and "from 0.01 at step 2 to 0.000667 at step 3" in log and not warnings(log)
    assert branch.results()[:4] == parent.results()[:4] and branch.steps()[2]["loss"] != parent.steps()[2]["loss"]
    assert branch.status() == ("finished", 2, 3)


def test_a_cool_down_equals_the_run_that_planned_it(job, tmp_path):
    job.config["phases"] = [job.config["phases"][0] | {"steps": 9, "schedule": "wsd", "decay_steps": 0}]
    job.run("checkpoint.keep_every_steps=3")
    job.config["phases"][0] |= {"steps": 5, "decay_steps": 2}
    cooled, planned = Job(tmp_path / "cooled", job.config), Job(tmp_path / "planned", job.config)
    assert not warnings(cooled.run("--branch-from", job.checkpoint(1, 3)))
    planned.run()
    assert_same_run(cooled, planned)


@pytest.mark.parametrize("call", [("rename", "global_step_2"), ("write", "phase-1/.global_step_3")])
def test_the_same_command_resumes_a_killed_branch(twin, branch, tmp_path, call):
    arguments = ["--branch-from", twin.checkpoint(1, 2), "phases.1.learning_rate=0.003"]
    unbroken = Job(tmp_path / "unbroken", branch.config)
    unbroken.run(*arguments)
    branch.run(*arguments, environment=fault(*call, signal=signal.SIGKILL), status=-signal.SIGKILL)
    branch.run(*arguments, "--stop-after", 1)
    shutil.rmtree(twin.output)
    assert "already a branch" in branch.run(*arguments)
    assert_same_run(branch, unbroken)


def test_the_flag_accepts_changes_only_at_the_branch_point(parent, branch):
    branch.run("--branch-from", parent.checkpoint(1, 2), "--stop-after", 1)
    assert "settings differ" in branch.error("--branch-from", parent.checkpoint(1, 2), "seed=1")
    assert "not a branch of" in branch.error("--branch-from", parent.checkpoint(1, 3))


def test_a_link_or_a_lone_copy_may_name_the_checkpoint(parent, branch, tmp_path):
    branch.run("--branch-from", f"{parent.output}/checkpoints/best/")
    assert_same_run(branch, parent)
    lone, other = shutil.copytree(parent.checkpoint(2, 2), tmp_path / "lone"), Job(tmp_path / "other", parent.config)
    assert "metrics begin after its step 2" in other.run("--branch-from", lone)
    assert other.results() == parent.results()[-3:]


def test_what_cannot_be_branched_is_refused_before_anything_is_written(parent, branch, tmp_path):
    start = parent.checkpoint(2, 2)
    damaged, weights = (shutil.copytree(start, tmp_path / name) for name in ("damaged", "weights"))
    (damaged / "optimizer.safetensors").write_bytes(b"half")
    (weights / "trainer_state.json").unlink()
    (tmp_path / "vocab.txt").write_text((SAMPLE / "vocab.txt").read_text().replace("owl", "ouwl"))
    for arguments, words in [
        ([start, f"output_dir={parent.output}/"], "Pass output_dir=NEW"),
        ([start, f"output_dir={start}/new"], "Pass output_dir=NEW"),
        ([parent.output], f"such as {parent.checkpoint(2, 4)}"),
        ([""], "not a checkpoint"),
        ([tmp_path / "absent"], "not a checkpoint"),
        ([damaged], "is damaged"),
        ([weights], "set init_from"),
        ([start, "--phase", 1], "cannot go on from it"),
        ([start, "model.hidden_size=64"], "model.hidden_size is 64"),
        ([start, f"tokenizer={tmp_path}/vocab.txt"], "not the one that"),
    ]:
        for flags in ([], ["--dry-run"]):
            assert words in branch.error("--branch-from", *arguments, *flags), arguments
    del branch.config["phases"][1]
    assert "the config has 1 phase" in branch.error("--branch-from", start)
    assert "seed: 42 -> 1" in branch.run("--branch-from", parent.checkpoint(1, 2), "seed=1", "--dry-run")
    assert not branch.output.exists()


def test_a_released_checkpoint_can_be_branched(tmp_path):
    released = ROOT / "tests/released/format-1"
    start = "out/checkpoints/phase-1/global_step_2"
    run_command([PROGRAM, "run.yaml", "--branch-from", start, f"output_dir={tmp_path}"], cwd=released)
    losses = [json.loads(line)["loss"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert losses == pytest.approx(json.loads((released / "later_losses.json").read_text()), rel=1e-4)


def test_going_back_by_hand_is_refused_and_loses_nothing(twin):
    shutil.rmtree(twin.checkpoint(1, 4))
    before = contents(twin.output)
    for flags in ([], ["--dry-run"], ["--phase", 2]):
        message = twin.error(*flags)
        assert f"built on {twin.checkpoint(1, 4)}" in message and f"--branch-from {twin.checkpoint(1, 3)}" in message
    assert contents(twin.output) == before
    twin.run("--phase", 1, "phases.1.learning_rate=0.5", "--accept-changes")
    assert "has been replaced" in twin.error()


def test_an_earlier_phase_may_be_deleted_on_purpose(twin):
    shutil.rmtree(twin.checkpoint(1, 4).parent)
    assert "nothing to do" in twin.run("--phase", 2) and "--accept-changes" in twin.error()
    assert "phase 2 stays" in twin.run("--accept-changes")
    assert not warnings(twin.run())


def test_without_a_record_going_back_gets_a_warning(twin):
    shutil.rmtree(twin.checkpoint(1, 4))
    for path in list(twin.output.rglob("run.json")):
        path.unlink()
    [warning] = warnings(twin.run())
    assert f"--branch-from {twin.checkpoint(1, 3)}" in warning


def test_a_phase_s_base_outlasts_later_steps_of_the_phase_before(twin):
    twin.config["phases"][0] |= {"steps": 7, "eval_data": None}
    twin.run("--phase", 1, "--accept-changes", "checkpoint.keep=1", "eval.every_steps=0")
    assert {4, 7} <= set(twin.saved_steps(1)) and not {5, 6} & set(twin.saved_steps(1))
    assert "has none of that phase's later steps" in twin.run()


def test_the_metrics_supply_the_rate_of_a_released_checkpoint(tmp_path):
    released = shutil.copytree(ROOT / "tests/released/format-1", tmp_path / "released")
    (released / "out/metrics.jsonl").write_text('{"phase":1,"step":2,"loss":5.0,"lr":1.5e-06}\n')
    arguments = [PROGRAM, "run.yaml", "output_dir=out", "phases.1.steps=90", "--accept-changes", "--stop-after", 1]
    assert "goes from 1.5e-06 at step 2" in run_command(arguments, cwd=released)


def test_more_steps_show_the_jump_of_the_rate(twin):
    longer = ["phases.2.steps=100", "--stop-after", 1]
    refusal, log = twin.error(*longer), twin.run(*longer, "--accept-changes")
    before, after = (record["lr"] for record in twin.steps()[-2:])
    expected = f"from {before:.3g} at step 4 to {after:.3g} at step 5, which is {after / before:.3g} times"
    assert expected in refusal and re.search(f"WARNING.*{expected}.*add a new phase", log)


def test_any_accepted_change_shows_the_rate(job):
    job.run("--stop-after", 2)
    log = job.run("phases.1.global_batch_size=7", "--accept-changes")
    assert "goes from 0.01 at step 2 to 0.00667 at step 3" in log and "new phase" not in log


def test_a_new_phase_extends_a_finished_run_with_no_flag(twin):
    twin.config["phases"].append(twin.config["phases"][1] | {"steps": 2})
    assert not warnings(twin.run()) and twin.status() == ("finished", 3, 2)


@pytest.mark.parametrize("steps_taken", [4, 6, 8])
def test_a_change_to_a_finished_phase_gets_a_warning(job, tmp_path, steps_taken):
    job.run("--stop-after", steps_taken)
    moved = shutil.copytree(SAMPLE / "seq32", tmp_path / "moved")
    assert not warnings(job.run(f"phases.1.train_data={moved}", "--dry-run"))
    (moved / "sample_training_1.hdf5").unlink()
    [warning] = warnings(job.run("phases.1.learning_rate=0.5", f"phases.1.train_data={moved}", ranks=2))
    assert "phase 1 is finished (phase.learning_rate: 0.01 -> 0.5; phase.train_data: " in warning
    assert not warnings(job.run(f"phases.1.train_data={tmp_path}/deleted", ranks=2))
