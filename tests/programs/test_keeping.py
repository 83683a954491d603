"""Which checkpoints stay, and the names latest and best."""

import os
import shutil

from jobs import warnings


def links(job):
    folder = job.output / "checkpoints"
    return {path.name: os.readlink(path) for path in folder.iterdir() if path.is_symlink()}


def one_phase(job, steps):
    job.config["phases"] = [job.config["phases"][0] | {"steps": steps}]


def test_multiples_are_saved_and_outlast_a_forgotten_key(job):
    one_phase(job, 13)
    job.config["checkpoint"] = {"every_steps": 2, "keep": 1}
    job.config["phases"][0]["eval_data"] = None
    assert not warnings(job.run("checkpoint.keep_every_steps=3", "--stop-after", 8))
    assert job.saved_steps(1) == [3, 6, 8]
    job.run("--stop-after", 2)
    assert job.saved_steps(1) == [3, 6, 10]
    job.run("checkpoint.keep_every_steps=5", "--stop-after", 1)
    assert not warnings(job.run())
    assert job.saved_steps(1) == [3, 6, 10, 13]
    assert links(job) == {"latest": "phase-1/global_step_13"}


def test_the_dry_run_counts_them_on_the_disk(job):
    one_phase(job, 1000)
    sizes = [job.run("--dry-run", f"checkpoint.keep_every_steps={steps}").split("at most ")[1] for steps in (0, 1)]
    few, many = (int(float(size.split()[0])) for size in sizes)
    assert few < 5 and many > 100


def test_latest_and_best_follow_the_run_and_survive_a_move(job, tmp_path):
    one_phase(job, 8)
    job.config["phases"][0] |= {"learning_rate": 0.6, "schedule": "constant"}  # so high that the last is not the best
    job.config |= {"checkpoint": {"every_steps": 1, "keep": 1}, "eval": {"every_steps": 1, "max_sequences": 25}}
    job.run()
    best = min(job.evaluations(), key=lambda record: record["eval_mlm_loss"])["step"]
    assert best < 8 and job.saved_steps(1) == [best, 8]
    assert links(job) == {"latest": "phase-1/global_step_8", "best": f"phase-1/global_step_{best}"}
    moved = job.output.rename(tmp_path / "moved")
    assert (moved / "checkpoints/best/model.safetensors").is_file()


def test_the_best_is_of_the_last_phase_and_lost_links_come_back(job):
    job.run()
    expected = {"latest": "phase-2/global_step_4", "best": "phase-2/global_step_4"}
    assert links(job) == expected
    (job.output / "checkpoints/latest").unlink()
    (job.output / "checkpoints/best").unlink()
    shutil.copytree(job.checkpoint(2, 4), job.output / "checkpoints/best")  # as scp -r would
    assert not warnings(job.run("--phase", 1)) and links(job) == expected


def test_a_loss_on_other_data_does_not_compete(job):
    one_phase(job, 4)
    job.config["phases"][0]["learning_rate"] = 0
    job.config |= {"checkpoint": {"every_steps": 1, "keep": 1}, "eval": {"every_steps": 1}}
    losses = {}
    for count in (3, 25):
        shutil.rmtree(job.output, ignore_errors=True)
        job.run(f"eval.max_sequences={count}", "--stop-after", 1)
        losses[count] = job.evaluations()[0]["eval_mlm_loss"]
    easy, hard = sorted(losses, key=losses.get)
    shutil.rmtree(job.output)
    job.run(f"eval.max_sequences={easy}", "--stop-after", 2)
    job.run(f"eval.max_sequences={hard}")
    assert links(job)["best"] == "phase-1/global_step_3" and job.saved_steps(1) == [1, 3, 4]


def test_a_folder_of_the_user_s_keeps_its_name(job):
    job.run("--stop-after", 1)
    mine = job.output / "checkpoints/latest"
    mine.unlink()
    shutil.copytree(job.checkpoint(1, 1), mine)
    (mine / "vocab.txt").write_text("edited")
    assert "is not a link" in job.run() and (mine / "vocab.txt").read_text() == "edited"
