"""The schedule that warms up, holds and decays, and adding steps to a run that has it."""

import pytest
from jobs import Job, small_config, trained_contents, warnings


def wsd_job(folder, **keys):
    config = small_config()
    config["phases"] = [config["phases"][0] | {"schedule": "wsd", "eval_data": None} | keys]
    return Job(folder, config)


def test_the_rates_follow_the_formula(tmp_path):
    job = wsd_job(tmp_path, steps=8, decay_ratio=0.5, final_learning_rate=0.002)
    job.run()
    decay = [0.002 + 0.008 * (1 - (done / 4) ** 0.5) for done in range(4)]
    assert [step["lr"] for step in job.steps()] == pytest.approx([0.005, 0.01, 0.01, 0.01, *decay], rel=1e-12)


@pytest.mark.parametrize(
    ("keys", "longer"),
    [
        ({"steps": 6, "decay_steps": 2}, "steps=9"),
        ({"steps": 4, "decay_steps": 0}, "steps=6"),
        ({"steps": None, "tokens": 2000, "decay_ratio": 0.25, "batch_warmup": {"from": 6, "tokens": 900}}, "tokens=3K"),
    ],
)
def test_a_run_that_has_not_begun_to_decay_may_grow(tmp_path, keys, longer):
    planned, grown = wsd_job(tmp_path / "planned", **keys), wsd_job(tmp_path / "grown", **keys)
    planned.run(f"phases.1.{longer}")
    grown.run("--stop-after", 4)
    log = grown.run(f"phases.1.{longer}")
    assert "has not begun to decay" in log and warnings(log) == []
    last = planned.status()[1:]
    assert trained_contents(grown.checkpoint(*last)) == trained_contents(planned.checkpoint(*last))
    assert grown.results() == planned.results()


def test_any_other_change_of_length_needs_consent(tmp_path):
    job = wsd_job(tmp_path, steps=8, decay_steps=4, warmup_steps=None, warmup_ratio=0.25)
    job.run("--stop-after", 4)
    assert "warmup_steps=2 is the one so far" in job.error("phases.1.steps=16")
    assert "but not shorter" in job.error("phases.1.steps=7")
    assert "phase.decay_steps: 4 -> 5" in job.error("phases.1.steps=9", "phases.1.decay_steps=5")
    job.run("--stop-after", 1)
    assert "its decay, which began after step 4" in job.error("phases.1.steps=9")
    assert "going on with changed settings" in job.run("phases.1.steps=9", "--accept-changes")


def test_a_decay_may_take_the_whole_phase_but_not_its_warm_up(tmp_path):
    job = wsd_job(tmp_path, decay_ratio=1, decay_shape="linear")
    assert "phases.1.decay_ratio gives a decay of 4 steps, but phase 1 has 3 after" in job.error(ranks=2)
    assert "gives a decay of 5 steps" in job.error("phases.1.decay_steps=5", "--dry-run")
    job.run("phases.1.warmup_steps=0")
    assert [step["lr"] for step in job.steps()] == pytest.approx([0.01, 0.0075, 0.005, 0.0025])
