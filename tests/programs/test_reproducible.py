"""reproducible: true gives the same bits however the work is shared."""

import pytest
from jobs import Job, assert_agree, small_config, trained_contents


def config(micro_batch=2):
    config = small_config() | {"reproducible": True}
    config["model"] |= {"hidden_size": 128, "num_hidden_layers": 2, "intermediate_size": 256}
    for phase in config["phases"]:
        phase |= {"micro_batch_size": micro_batch, "steps": 2}
    return config


def last_bits(folder, config, *arguments, **options):
    job = Job(folder, config)
    job.run(*arguments, **options)
    return trained_contents(job.checkpoint(2, 2))


@pytest.mark.parametrize("micro_batch", [2, "auto"])
def test_on_any_number_of_ranks_and_threads(tmp_path, micro_batch):
    wanted = last_bits(tmp_path / "alone", config(micro_batch))
    for ranks, threads in [(1, 3), (2, 2), (3, 1), (4, 1)]:
        assert last_bits(tmp_path / str(ranks), config(micro_batch), f"threads={threads}", ranks=ranks) == wanted


def test_without_it_the_bits_do_differ(tmp_path):
    plain = config() | {"reproducible": False}
    assert last_bits(tmp_path / "1", plain) != last_bits(tmp_path / "3", plain, ranks=3)


@pytest.mark.parametrize(("precision", "counts"), [("bf16", [2, 3, 4]), ("fp16", [3])])
def test_on_any_number_of_simulated_gpus(tmp_path, precision, counts):
    chosen = config() | {"precision": precision}
    wanted = last_bits(tmp_path / "alone", chosen, gpus="")
    for ranks in counts:
        assert last_bits(tmp_path / str(ranks), chosen, ranks=ranks, gpus=f"--gpus {ranks}") == wanted


def test_across_resumes_on_4_then_3_then_1(tmp_path):
    job = Job(tmp_path / "moved", config())
    job.run("--stop-after", 1, ranks=4)
    job.run("--stop-after", 2, ranks=3)
    job.run()
    assert trained_contents(job.checkpoint(2, 2)) == last_bits(tmp_path / "alone", config())


def test_it_is_the_same_model(job, unbroken):
    job.run("reproducible=true", "phases.1.micro_batch_size=3", ranks=2)
    assert_agree(job, unbroken)


def test_an_overflow_on_one_rank_is_seen_by_all(tmp_path):
    job = Job(tmp_path, config())
    job.run("precision=fp16", "--stop-after", 1, ranks=2, gpus="--gpus 2 --inject matmul-inf:at=30:rank=1")
    assert job.steps()[0]["overflows"] == 1
