"""What the host does to the GPU's queue while bert_pretrain takes a step."""

import pytest
from profiles import events, read_profile, short_name

STEPS = 3


def split_into_steps(records):
    """Each goes from the last kernel of the step before, or from the run's first launch, to its own last kernel."""
    names = [short_name(record.get("name", "host")) for record in records]
    ends = [index + 1 for index, name in enumerate(names) if name == "take_step"]
    return [records[begin:end] for begin, end in zip([names.index("embed"), *ends], ends, strict=False)]


@pytest.mark.parametrize(
    ("ranks", "precision", "reproducible"), [(1, "fp16", False), (2, "bf16", False), (2, "bf16", True)]
)
def test_a_step_allocates_nothing_and_keeps_the_queue_full(job, ranks, precision, reproducible):
    job.config |= {"precision": precision, "reproducible": reproducible, "self_check": False}
    job.config["model"]["num_hidden_layers"] = 2
    # Micro-batches enough for the host to run out of upload slots, and so to wait within the step.
    phase = {"steps": STEPS, "global_batch_size": 8 * ranks, "micro_batch_size": 1, "eval_data": None}
    job.config["phases"] = [job.config["phases"][0] | phase]
    path = job.folder / "profile.jsonl"
    job.run(ranks=ranks, gpus=f"--gpus {ranks} --profile {path}")

    for rank in range(ranks):
        records = read_profile(path, rank)
        assert events(records, "allocate")
        steps = split_into_steps(records)
        assert len(steps) >= STEPS  # an overflow repeats a step
        for step in steps:
            assert events(step, "allocate") == events(step, "free") == []
            waits = events(step[step.index(events(step, "kernel")[0]) :], "wait")
            assert waits and all(wait["computations_left"] > 0 for wait in waits)
            sums = [each for each in events(step, "collective") if each["name"] == "ncclAllReduce"]
            widths = {each["bytes"] / each["count"] for each in sums}
            assert widths == ({8 if reproducible else 4} if ranks > 1 else set())
