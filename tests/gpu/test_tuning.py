"""Tuning on simulated GPUs, with planted times and faults."""

import json
import re
import shutil

import numpy as np
import pytest
import shards
from jobs import Job, assert_same_run, force, planted, small_config, trained_contents

# Each of these is faster than the plain path, and gives other bits.
FAST = ("0.9x@algorithm=1", "0.5x@epilogue=d?gelu", "0.1x@backward_whole")
H100S = "--gpus 2 --card sm_90 "
QKV_GRADIENT = "weight gradient", "256 x 64 x 192"


def config():
    """One phase of one step, whose micro-batches have one size."""
    config = small_config() | {"tuning": "auto", "precision": "bf16"}
    sizes = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 2, "intermediate_size": 80}
    config["model"] |= sizes | {"hidden_act": "gelu_new"}
    phase = {"steps": 1, "global_batch_size": 2, "micro_batch_size": 2, "eval_data": None}
    return config | {"phases": [config["phases"][0] | phase]}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, config())


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("tuned"), config())
    job.log = job.run(gpus=planted(*FAST))
    return job


def choices(job, op=""):
    return [choice for choice in job.written("tuning.json")["choices"] if choice["op"].startswith(op)]


def winners(job, op):
    return {choice["chosen"] for choice in choices(job, op)}


def candidates(job, op, shape=""):
    choice = next(choice for choice in choices(job, op) if shape in choice["shape"])
    return {candidate["name"]: candidate for candidate in choice["candidates"]}


def launches(path, event, rank=0):
    records = map(json.loads, path.read_text().splitlines())
    return sorted((one for one in records if (one["event"], one["rank"]) == (event, rank)), key=lambda one: one["call"])


def test_the_fastest_candidates_win(tuned):
    assert winners(tuned, "weight gradient") - {"second stream"} == {"algorithm 1"}
    assert winners(tuned, "output with GELU") == winners(tuned, "input gradient with GELU") == {"epilogue 1"}
    assert winners(tuned, "attention's backward") == {"one kernel"}
    assert winners(tuned, "weight gradients' stream") == {"second stream"}
    assert "WARNING" not in tuned.log


def test_the_record_has_every_candidate_and_is_in_the_checkpoint(tuned):
    record = tuned.written("tuning.json")
    assert "A100" in record["card"] and "cuBLASLt" in record["libraries"]
    assert record == json.loads((tuned.checkpoint(1, 1) / "tuning.json").read_text())
    offered = candidates(tuned, *QKV_GRADIENT)
    assert [one["microseconds"] for one in offered.values()] == [1e6, 1e6, 9e5, 1e6, 1e6, 1e6]
    assert all(one["admitted"] for one in offered.values()) and 0 < offered["algorithm 1"]["error"] < 1e-5
    # A 16-bit output does not get the two schemes that keep partial sums in its own type.
    assert list(candidates(tuned, "output (bias)")) == ["plain", "algorithm 0", "algorithm 1", "algorithm 2"]


def test_training_uses_the_winners(job, tuned, tmp_path):
    job.config["tuning"] = str(tuned.output / "tuning.json")
    job.run(gpus=f"--profile {tmp_path}/counts")
    kernels = launches(tmp_path / "counts", "kernel")
    first = next(one["call"] for one in kernels if "embed" in one["name"])
    products = [one for one in launches(tmp_path / "counts", "matmul") if one["call"] > first]
    assert {one["algorithm"] for one in products if 192 in (one["m"], one["n"], one["k"])} == {1}
    assert [one["epilogue"] for one in products if "gelu" in one["epilogue"]].count("dgelu") == 2
    assert sum("backward_whole" in one["name"] for one in kernels if one["call"] > first) == 2


def test_a_gain_within_the_noise_and_a_loss_leave_the_plain_path(job):
    job.run(gpus=planted("0.995x@algorithm=1", "3x@epilogue=d?gelu", "9x@backward_whole", "9x@stream=1"))
    assert winners(job, "") == {"plain"}


def test_a_faster_candidate_that_is_unsound_does_not_win(job):
    faults = ("wrong@algorithm=2", "unrepeatable@algorithm=3", "refused@algorithm=4")
    more = ("wrong@epilogue=gelu", "unrepeatable@epilogue=dgelu", "wrong@backward_whole", "unrepeatable@stream=1")
    log = job.run(gpus=planted(*FAST, "0.5x@algorithm=[234]", *faults, *more))
    assert winners(job, "") == {"algorithm 1", "plain"} and job.status()[0] == "finished"
    assert all(winners(job, op) == {"plain"} for op in ("output with GELU", "input gradient with GELU", "attention"))
    offered = candidates(job, *QKV_GRADIENT)
    wrong, unrepeatable, refused = (offered[f"algorithm {number}"] for number in (2, 3, 4))
    assert not any(one["admitted"] for one in (wrong, unrepeatable, refused))
    assert wrong["microseconds"] == unrepeatable["microseconds"] == 5e5 and refused["microseconds"] is None
    assert wrong["error"] > 0.01 > unrepeatable["error"]
    for line in (
        "algorithm 2 is dropped, since it is wrong",
        "algorithm 3 is dropped, since it does not repeat",
        "algorithm 4 is dropped, since it was refused",
        "one kernel is dropped, since it is wrong",
        "second stream is dropped, since it does not repeat",
    ):
        assert line in log


def test_a_kernel_that_cannot_be_launched_and_a_library_without_epilogues(job):
    log = job.run(gpus="--inject refuse-gelu " + planted(*FAST, "refused@backward_whole"))
    assert "one kernel is dropped, since it was refused" in log and "WARNING" not in log
    assert list(candidates(job, "output with GELU")) == ["plain"]


def test_a_winner_is_checked_at_the_neighbouring_sizes(job):
    job.config["phases"][0] |= {"global_batch_size": 16, "micro_batch_size": 16}
    job.run(gpus=planted("0.9x@algorithm=1", "0.5x@algorithm=2", "wrong@m=192,n=256,.*algorithm=2", "9x@stream=1"))
    by_shape = {choice["shape"]: choice["chosen"] for choice in choices(job, "output (bias)")}
    assert (by_shape["512 x 64 x 192"], by_shape["512 x 64 x 80"]) == ("algorithm 1", "algorithm 2")


def test_ranks_that_measure_differently_agree(job, tmp_path):
    """Each rank has its own favourite. The one that is fastest on its slowest rank wins, if it is sound on both."""
    job.config["phases"][0]["global_batch_size"] = 4
    first = ("0.3x:rank=0@algorithm=1", "0.8x:rank=0@algorithm=2", "0.7x:rank=0@algorithm=3", "0.1x@algorithm=4")
    second = ("2x:rank=1@algorithm=1", "0.3x:rank=1@algorithm=2", "0.7x:rank=1@algorithm=3", "wrong:rank=1@algorithm=4")
    log = job.run(ranks=2, gpus=f"--gpus 2 --profile {tmp_path}/counts " + planted(*first, *second))
    assert winners(job, "output (bias)") == {"algorithm 2"}
    assert winners(job, "weight gradient") - {"second stream"} == {"algorithm 3"}
    assert re.search(r"algorithm 4 is dropped, since it is wrong.*\(on rank 1\)", log)
    last = [[one["algorithm"] for one in launches(tmp_path / "counts", "matmul", rank)[-24:]] for rank in (0, 1)]
    assert last[0] == last[1] and {2, 3} <= set(last[0])


@pytest.mark.parametrize(("plants", "size"), [((), 16), (("9x@[nk]=512,",), 8)])
def test_the_size_of_a_micro_batch(job, plants, size):
    job.config["phases"][0] |= {"global_batch_size": 16, "micro_batch_size": "auto"}
    assert f"micro-batch {size}" in job.run(gpus=planted(*plants))
    assert list(candidates(job, "pass size")) == ["plain", "8 sequences"]


@pytest.mark.parametrize(("options", "size"), [("", 2048), ("--inject crowded-gpu ", 1024)])
def test_a_micro_batch_grows_past_the_plain_size_if_the_memory_is_really_free(job, options, size):
    """The plain size is 1,024 rows of 16 tokens. These rows have one, so that the simulator is quick."""
    rows = {name: np.zeros_like(array) for name, array in shards.random_rows(2048, width=16).items()}
    rows["input_mask"][:, 0] = 1
    job.config["model"] |= {"hidden_size": 32, "num_hidden_layers": 1}
    job.config["phases"][0] |= {"sequence_length": 16, "global_batch_size": 2048, "micro_batch_size": "auto"}
    job.config["phases"][0] |= {"train_data": str(shards.write_shard(job.folder / "rows.hdf5", rows))}
    log = job.run(gpus=options + planted())
    assert f"micro-batch {size}" in log
    assert ("2048 sequences is dropped, since it was refused: the GPU does not have" in log) == bool(options)


def test_cudnn_is_timed_and_never_chosen(job):
    log = job.run(gpus=planted("0us@cudnn", "50x@flash_attend|backward_whole"))
    assert re.search(r"with attention=cudnn, a layer at length 32 would take \d+\.\d% less time", log)
    assert winners(job, "attention") - {"one kernel"} == {"plain"}


def test_both_phases_resume_to_the_same_bits_on_two_cards(tmp_path):
    """The later launches have no cache, and would measure other winners."""
    settings = config() | {"self_check": True, "phases": small_config()["phases"], "eval": {"max_sequences": 4}}
    for phase in settings["phases"]:
        phase |= {"steps": 2, "global_batch_size": 4}
    whole, paused = Job(tmp_path / "whole", settings), Job(tmp_path / "paused", settings)
    whole.run(ranks=2, gpus=H100S + planted(*FAST))
    paused.run("--stop-after", 1, ranks=2, gpus=H100S + planted(*FAST))
    for _ in range(2):
        shutil.rmtree(paused.folder / "cache", ignore_errors=True)
        log = paused.run("--stop-after", 2, ranks=2, gpus=H100S + planted("0.1x@algorithm=2", "9x@backward_whole"))
        assert "0 choices measured now" in log
    assert_same_run(paused, whole)


def test_the_cache_makes_two_runs_the_same_and_the_choices_matter(job, tuned):
    other_times = planted("0.1x@algorithm=2")
    job.run(gpus=other_times, environment={"XDG_CACHE_HOME": str(tuned.folder / "cache")})
    assert trained_contents(job.checkpoint(1, 1)) == trained_contents(tuned.checkpoint(1, 1))
    job.output = job.folder / "uncached"
    job.run(gpus=other_times)
    assert job.results() != tuned.results()


def test_another_card_is_tuned_again(job):
    job.config["phases"][0]["steps"] = 2
    job.run("--stop-after", 1, gpus=planted(*FAST))
    log = job.run(gpus="--card sm_90 " + planted("0.5x@algorithm=2"))
    assert re.search("was made for Simulated A100.* and this job has Simulated H100", log)
    assert "H100" in job.written("tuning.json")["card"] and winners(job, "output (bias)") == {"algorithm 2"}


def test_an_earlier_choice_that_has_gone_wrong_is_replaced(job, tuned):
    shutil.copytree(tuned.folder / "cache", job.folder / "cache")
    log = job.run(gpus=planted("wrong@algorithm=1", "0.5x@algorithm=2"))
    assert re.search("WARNING.*the earlier choice, algorithm 1, is dropped, since it is wrong", log)
    assert winners(job, "output (bias)") == {"algorithm 2"}


def test_and_so_is_one_whose_place_in_the_library_s_list_has_moved(job, tuned):
    (cache,) = shutil.copytree(tuned.folder / "cache", job.folder / "cache").rglob("*.json")
    cache.write_text(cache.read_text().replace("splits 2", "splits 7", 1))
    log = job.run(gpus=planted(*FAST))
    assert re.search("WARNING.*another algorithm now has its place", log) and "1 choice measured now" in log


def test_a_damaged_or_unwritable_cache_costs_only_a_warning(job, tuned):
    (cache,) = shutil.copytree(tuned.folder / "cache", job.folder / "cache").rglob("*.json")
    cache.write_text(cache.read_text()[:200])
    assert re.search("WARNING.*not valid JSON", job.run(gpus=planted(*FAST)))
    assert json.loads(cache.read_text()) == tuned.written("tuning.json")
    job.output = job.folder / "second"
    log = job.run(gpus=planted(), environment={"XDG_CACHE_HOME": str(cache)})
    assert re.search("WARNING.*could not be cached.*XDG_CACHE_HOME", log)


@pytest.mark.parametrize(
    ("arguments", "gpus"), [(["tuning=off"], ""), (["reproducible=true"], ""), (["precision=fp32"], None)]
)
def test_what_is_not_tuned_leaves_no_record(job, arguments, gpus):
    assert "tuning:" not in job.run(*arguments, gpus=gpus)
    assert not list(job.folder.rglob("tuning*"))


def test_a_given_file_that_does_not_suit_is_refused_before_anything_is_written(job, tuned):
    record = force(job, tuned.written("tuning.json"), "algorithm 2")
    assert re.search("forced.json was made for Simulated A100.*Pass tuning=auto", job.error(gpus="--card sm_90"))
    record["choices"][0]["chosen"] = "algorithm 77"
    (job.folder / "forced.json").write_text(json.dumps(record))
    assert re.search("chooses 'algorithm 77' for output .* none of: plain, algorithm 0", job.error(gpus=""))
    assert not job.output.exists()


def test_what_a_given_file_lacks_is_measured_with_a_warning(job, tuned):
    record = tuned.written("tuning.json")
    force(job, record | {"choices": record["choices"][1:]}, "algorithm 2")
    log = job.run(gpus=planted(*FAST))
    assert "1 choice measured now" in log and re.search("WARNING.*forced.json does not cover this job", log)


def test_a_tuned_path_that_fails_the_self_check_gives_way_to_the_plain_one(job, tuned, tmp_path):
    """The fault strikes the tuned self-check's last product, after every contest has passed."""
    shutil.copytree(tuned.folder / "cache", job.folder / "cache")
    job.config["self_check"] = True
    job.run(gpus=f"--profile {tmp_path}/counts")
    first_of_training = [one["call"] for one in launches(tmp_path / "counts", "kernel") if "embed" in one["name"]]
    products = [one["call"] for one in launches(tmp_path / "counts", "matmul")]
    training = max(call for call in first_of_training if call < products[-1])
    job.output = job.folder / "struck"
    log = job.run(gpus=f"--inject matmul-inf:at={sum(call < training for call in products)}")
    assert re.search("WARNING.*takes the plain path, since on the tuned one .* different bits", log)
    assert winners(job, "all tactics") == {"plain"}
    struck = job.results()
    for arguments in (["tuning=off"], ["self_check=false"]):
        job.output = job.folder / arguments[0]
        job.run(*arguments, gpus="")
        assert job.results() == struck
