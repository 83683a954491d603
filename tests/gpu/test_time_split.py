"""Where a step's time is booked, on simulated GPUs with planted times."""

import re

import pytest
from jobs import planted


def run_on_four(job, *plants):
    """Eight micro-batches a step, so that the hosts run ahead of their GPUs and wait for each other at the votes."""
    job.config["model"]["num_hidden_layers"] = 1
    phase = {"steps": 3, "global_batch_size": 32, "micro_batch_size": 1, "eval_data": None}
    job.config["phases"] = [job.config["phases"][0] | phase]
    return job.run(ranks=4, gpus="--gpus 4 " + planted(*plants))


def communication_share(step):
    return step["communication_seconds"] / (step["compute_seconds"] + step["communication_seconds"])


def test_cards_within_one_percent_log_little_communication(job):
    log = run_on_four(job, "1.01x:rank=1@.", "1.005x:rank=2@.")
    assert all(0.005 < communication_share(step) < 0.05 for step in job.steps())
    assert int(re.search(r"communication (\d+)%", log)[1]) < 5 and "WARNING" not in log


def test_a_card_that_is_30_percent_slow_is_named(job):
    log = run_on_four(job, "1.3x:rank=2@.")
    assert re.findall(r"WARNING.*rank (\d) on .* stays slow: it takes 1\.3 times", log) == ["2"]
    for step in job.steps():
        assert step["slowest_rank"] == 2
        # The three others each wait for 0.3 of a step that takes 1.3.
        assert communication_share(step) == pytest.approx(0.75 * 0.3 / 1.3, abs=0.01)


def test_a_slow_network_is_communication_and_no_card_is_blamed(job):
    log = run_on_four(job, "900x@ncclAllReduce")
    assert all(step["communication_seconds"] == pytest.approx(900, rel=1e-3) for step in job.steps())
    assert "bound by communication" in log and "stays slow" not in log
