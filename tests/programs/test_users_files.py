"""A run removes and replaces only what it wrote, and only what the user has given up."""

import itertools
import json
import shutil
import signal

import pytest
from jobs import SAMPLE, Job, contents, fault, run_command, small_config


@pytest.fixture
def saving(job):
    job.config["phases"] = [job.config["phases"][0] | {"steps": 20, "eval_data": None}]
    job.config["checkpoint"] = {"every_steps": 1}
    return job


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("arguments", [[], ["--accept-changes"]])
def test_a_forgotten_override_costs_no_checkpoint(saving, has_record, arguments):
    saving.run("checkpoint.keep=10", "--stop-after", 10)
    if not has_record:  # as an earlier release left the folder
        (saving.output / "retention.json").unlink()
    assert "checkpoint.keep is 3, but this run has kept 10" in saving.run("--stop-after", 1, *arguments)
    assert saving.saved_steps(1) == list(range(2, 12))
    assert "WARNING" not in saving.run("checkpoint.keep=3", "--stop-after", 1)
    assert "WARNING" not in saving.run("--stop-after", 1)
    assert saving.saved_steps(1) == [11, 12, 13]


def test_the_limit_is_remembered_before_it_is_reached(saving):
    saving.run("checkpoint.keep=10", "--stop-after", 2)
    saving.run("--stop-after", 5)
    assert saving.saved_steps(1) == list(range(1, 8))


def test_a_checkpoint_that_the_user_has_a_hand_in_is_not_pruned(saving, tmp_path):
    saving.run("checkpoint.keep=4", "--stop-after", 4)
    (saving.checkpoint(1, 1) / "README.md").write_text("A model card")
    saving.checkpoint(1, 2).symlink_to(shutil.move(saving.checkpoint(1, 2), tmp_path / "archive"))
    log = saving.run("checkpoint.keep=1", f"tokenizer={saving.checkpoint(1, 3)}", "--stop-after", 2)
    assert saving.saved_steps(1) == [1, 2, 3, 6]
    assert all((saving.checkpoint(1, step) / "model.safetensors").exists() for step in (1, 2, 3))
    assert "global_step_1 is kept beyond checkpoint.keep, since it holds README.md" in log


def test_a_sound_copy_in_the_way_is_not_called_damaged(saving):
    saving.run("--stop-after", 1)
    shutil.copytree(saving.checkpoint(1, 1), saving.checkpoint(1, 2))
    saving.run("--stop-after", 1)
    assert contents(saving.checkpoint(1, 2).with_name("misplaced-1-global_step_2")) == contents(saving.checkpoint(1, 1))


@pytest.mark.parametrize("name", ["metrics.jsonl", "status.json", "tuning.json", "retention.json"])
def test_another_programs_file_is_not_written_over(job, name):
    job.output.mkdir()
    (job.output / name).write_text('{"epoch": 1}\n')
    before = contents(job.output)
    for arguments in ([], ["--dry-run"]):
        assert f"{name} was not written by this program" in job.error(*arguments)
    assert contents(job.output) == before


@pytest.mark.parametrize("value", ["", " ", "''"])
def test_an_empty_output_dir_is_refused(job, value):
    assert "output_dir is empty" in job.error(f"output_dir={value}", "--print-output-dir")


def test_an_output_dir_left_blank_in_the_file_is_refused(job):
    command = job.command("--print-output-dir")
    config = job.folder / "run.yaml"
    config.write_text(config.read_text().replace(str(job.output), ""))
    assert "output_dir is empty" in run_command(command, status=2)
    assert run_command([*command, "output_dir=null"]) == "runs/bert-large-pretraining\n"


def test_another_empty_override_is_warned_of(job):
    assert "argument 'init_from=' has no value" in job.run("init_from=", "--dry-run")
    assert "has no value" not in job.run("init_from=null", "--dry-run")


@pytest.fixture
def tuning(tmp_path):
    rows = [f"the {animal} sleeps .\t{animal}\n" for animal in ["owl", "fox"] * 4]
    (tmp_path / "all.tsv").write_text("text\tlabel\n" + "".join(rows))
    (tmp_path / "three.tsv").write_text("text\tlabel\n" + "".join(rows[:3]))
    config = {key: value for key, value in small_config().items() if key not in ("phases", "eval")}
    config |= {
        "task": "classification",
        "train_data": str(tmp_path / "all.tsv"),
        "tokenizer": str(SAMPLE / "vocab.txt"),
    }
    config |= {"eval_data": config["train_data"], "sequence_length": 16, "global_batch_size": 4, "steps": 2}
    return Job(tmp_path, config)


@pytest.mark.parametrize("name", ["model/notes.txt", "model/config.json", "model", "results.json", "predictions.json"])
def test_fine_tuning_refuses_to_replace_the_users_files(tuning, name):
    (tuning.output / name).parent.mkdir(parents=True)
    (tuning.output / name).write_text("{}")
    before = contents(tuning.output)
    for arguments in ([], ["--dry-run"]):
        assert f"{tuning.output / name} is not as this run wrote it" in tuning.error(*arguments)
    assert contents(tuning.output) == before


def test_a_copy_of_another_runs_model_is_the_users(tuning, tmp_path):
    tuning.run()
    other = Job(tmp_path / "other", tuning.config)
    start = shutil.copytree(tuning.output / "model", other.output / "model")
    (tmp_path / "link").symlink_to(start)
    assert "which this run's own model would replace" in other.error(f"init_from={tmp_path / 'link'}")
    assert "is not as this run wrote it" in other.error()
    assert contents(start) == contents(tuning.output / "model")


@pytest.mark.parametrize("has_record", [True, False])
def test_a_longer_run_replaces_its_own_results_and_nothing_else(tuning, has_record):
    tuning.run()
    if not has_record:  # as an earlier release left the folder
        (tuning.output / "written.json").unlink()
    card = tuning.output / "model" / "README.md"
    card.write_text("A model card")
    assert "nothing to do" in tuning.run()
    longer = ["steps=6", "--accept-changes", "checkpoint={every_steps: 1, keep: 1}"]
    assert "README.md is not as this run wrote it" in tuning.error(*longer)
    card.unlink()
    tuning.run(*longer, "--stop-after", 2)
    tuning.run(*longer, "eval_data=null")
    weights = (tuning.output / "model/model.safetensors").read_bytes()
    assert weights == (tuning.checkpoint(1, 6) / "model.safetensors").read_bytes()
    assert not (tuning.output / "results.json").exists() and not (tuning.output / "predictions.json").exists()


def test_a_file_added_while_it_trains_stays(tuning):
    with tuning.running("steps=1500") as process:
        process.send_signal(signal.SIGSTOP)
        (tuning.output / "model").mkdir()
        (tuning.output / "model/notes.txt").write_text("mine")
        process.send_signal(signal.SIGCONT)
        assert process.wait(120) == 0
    assert {"notes.txt", "model.safetensors"} <= {path.name for path in (tuning.output / "model").iterdir()}


def test_a_kill_while_the_results_are_replaced_leaves_nothing_to_refuse(tuning, tmp_path):
    tuning.run()
    longer = ["steps=3", "--accept-changes"]
    for call in itertools.count(1):
        job = Job(tmp_path / str(call), tuning.config)
        shutil.copytree(tuning.output, job.output)
        kill = fault("rename remove", "/out/", first=call, signal=signal.SIGKILL)
        was_killed = "finished at" not in job.run(*longer, status=(0, -signal.SIGKILL), environment=kill)
        job.run(*longer)
        weights = (job.output / "model/model.safetensors").read_bytes()
        assert weights == (job.checkpoint(1, 3) / "model.safetensors").read_bytes() and job.written("results.json")
        if not was_killed:
            break
    assert call > 10


def test_scoring_in_a_finished_folder_gives_predictions_to_match(tuning, tmp_path):
    tuning.run()
    (tuning.output / "model/README.md").write_text("A model card")
    model = contents(tuning.output / "model")
    scoring = ["epochs=0", f"eval_data={tmp_path / 'three.tsv'}", "--accept-changes"]
    tuning.run(*scoring, f"init_from={tuning.output / 'model'}")
    assert len(tuning.written("predictions.json")) == 3
    assert tuning.written("results.json")["accuracy"] == tuning.records()[-1]["eval_accuracy"]
    assert contents(tuning.output / "model") == model

    other = Job(tmp_path / "other", tuning.config | {"seed": 1})
    other.run()
    assert "holds a run with other weights" in tuning.error(*scoring, f"init_from={other.output / 'model'}")


def test_scoring_again_replaces_the_results_of_an_earlier_release(tuning, tmp_path):
    tuning.run()
    scoring = Job(tmp_path / "scoring", tuning.config | {"init_from": str(tuning.output / "model")})
    scoring.run("epochs=0")
    (scoring.output / "written.json").unlink()
    scoring.run("epochs=0", f"eval_data={tmp_path / 'three.tsv'}")
    assert len(scoring.written("predictions.json")) == 3


def test_a_run_shortened_to_a_step_already_taken_writes_its_results(tuning):
    tuning.run("steps=9", "--stop-after", 3)
    tuning.run("--accept-changes")
    assert (
        tuning.status() == ("finished", 1, 3) and len(json.loads((tuning.output / "predictions.json").read_text())) == 8
    )
    assert "nothing to do" in tuning.run()
