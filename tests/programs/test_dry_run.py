"""Planning a run without its data, and for a card that is only named. test_guards.py has the dry run with data."""

import re

import pytest
from jobs import PROGRAM, ROOT, SAMPLE, Job, run_command
from tiny_models import save_model


@pytest.fixture
def plan(tmp_path):
    """BERT-large's, in an empty folder where neither MPI nor a GPU can start."""

    def run(*arguments, status=0):
        command = [PROGRAM, ROOT / "configs/bert-large-lamb.yaml", "--dry-run", *arguments]
        log = run_command(command, status, {"OMPI_MCA_pml": "absent", "CUDA_VISIBLE_DEVICES": ""}, cwd=tmp_path)
        assert not any(tmp_path.iterdir())
        return log

    return run


def seconds(clock):
    return sum(int(part) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=True))


def test_it_refuses_a_width_that_a_gpu_cannot_run_even_if_it_would_fit(plan):
    wide = ("model.num_hidden_layers=1", "model.num_attention_heads=64")
    assert "dry run for" in plan(*wide, "model.hidden_size=4096")
    for layers in (1, 240):
        message = plan(*wide, "model.hidden_size=8192", f"model.num_hidden_layers={layers}", status=2)
        assert "hidden_size" in message and "8192" in message and "4096" in message


def test_without_data_it_plans_from_full_rows_and_says_so(plan):
    log = plan("--ranks", 64)
    assert re.search(r"warning.*phase 1 finds nothing at /.*data/wikibooks/seq128", log, re.IGNORECASE)
    assert "The data was not found, so it was not checked" in log.splitlines()[-1]
    assert "the full 128 tokens" in log and "the full 512 tokens" in log
    assert "in order" not in log and "passes over the data" not in log
    assert "the plan is for the A100 SXM 40GB" in log and "an all-reduce at 12.5 GB/s" in log
    phases = re.findall(r"time about (\S+)\n.*estimate for phase \d: (\d+) sequences/s", log)
    for (time, rate), sequences in zip(phases, [7038 * 65536, 1563 * 32768], strict=True):
        assert seconds(time) == pytest.approx(sequences / int(rate), rel=0.001)
    total = re.search(r"about (\S+) in all. This is an estimate", log)[1]
    assert seconds(total) == pytest.approx(sum(seconds(time) for time, _ in phases), abs=1)


@pytest.mark.parametrize(
    ("nothing", "warning"), [("", "has no train_data"), ("[]", "has no train_data"), ("later/*.h5", "finds nothing at")]
)
def test_a_phase_may_lack_its_data_only_if_the_others_do(plan, nothing, warning):
    assert f"phase 2 {warning}" in plan(f"phases.2.train_data={nothing}")
    assert "phases.2.train_data" in plan(
        f"phases.1.train_data={SAMPLE}/seq32", f"phases.2.train_data={nothing}", status=2
    )


def test_where_some_of_the_data_is_here_the_rest_must_be(plan):
    first, held_out = f"phases.1.train_data={SAMPLE}/seq32/*", f"phases.2.eval_data={SAMPLE}/seq64"
    assert "nothing is at typo" in plan(f"phases.1.train_data=[{SAMPLE}/seq32, typo]", status=2)
    assert "nothing is at typo" in plan(first, "phases.1.eval_data=typo", status=2)
    assert "nothing is at typo, although the data is here" in plan(first, "tokenizer=typo", status=2)
    assert "nothing is at data/wikibooks/seq512" in plan(first, held_out, status=2)
    assert "phases.2.train_data is missing" in plan(first, held_out, "phases.2.train_data=", status=2)


def test_bad_data_is_not_taken_for_absent(plan):
    assert "holds no .hdf5" in plan("phases.1.train_data=.", status=2)
    assert "vocab.txt" in plan(f"phases.1.train_data={SAMPLE}/vocab.txt", status=2)


def test_a_missing_tokenizer_leaves_the_model_its_vocabulary(plan):
    log = plan("tokenizer=elsewhere/vocab.txt", "model.vocab_size=30523")
    assert "nothing is at elsewhere/vocab.txt, so the vocabulary is taken to have 30523 tokens" in log
    assert f"{336226108 + 1024 + 1} parameters" in log


def test_a_phase_in_epochs_gets_only_the_time_of_a_step(plan):
    log = plan("phases.1.epochs=2", "--ranks", 64)
    assert "phase 1: measured in epochs, so it has no length without its data" in log
    assert log.count("s a step") == 2 and log.count("time about") == 1
    assert "time: known only for a step" in log and "warms up" not in log


def test_it_plans_for_the_cpu_without_data(job):
    for phase in job.config["phases"]:
        del phase["train_data"], phase["eval_data"]
    assert re.search(r"estimate for phase 2.*GFLOP/s each.*not checked", job.run("--dry-run"), re.DOTALL)
    assert "train_data" in job.error()


def test_fine_tuning_still_needs_its_data(tmp_path):
    save_model(tmp_path / "start", "BertForPreTraining")
    config = {"task": "squad", "init_from": str(tmp_path / "start"), "tokenizer": str(SAMPLE / "vocab.txt")}
    config |= {"train_data": "absent.json", "sequence_length": 32, "global_batch_size": 4, "learning_rate": 0.01}
    assert "absent.json" in Job(tmp_path, config | {"epochs": 1}).error("--dry-run")


@pytest.mark.parametrize(
    ("name", "planned"),
    [
        ("h100", "H100 SXM, sm_90, bf16), each with 79.0 GiB"),
        ("NVIDIA A100-SXM4-80GB", "A100 SXM 80GB, sm_80, bf16), each with 79.0 GiB"),
        ("v100_16gb", "V100 SXM 16GB, sm_70, fp16), each with 15.7 GiB"),
    ],
)
def test_a_cards_name_sets_generation_precision_and_memory(plan, name, planned):
    log = plan("--gpu", name, "device=auto")
    assert planned in log and f"--gpu {name} is taken to be the {planned.split(',')[0]}" in log


def test_the_memory_given_wins_over_the_cards(plan):
    assert "sm_90, bf16), each with 20.0 GiB" in plan("--gpu", "h100", "--gpu-memory", "20G")


def test_a_card_that_cannot_be_planned_for_is_refused(plan):
    assert re.search(r"--gpu is 'a1000'.*H100 PCIe.*T4", plan("--gpu", "a1000", status=2))
    assert re.search(r"--gpu is 'a100', which fits several.*SXM 40GB.*PCIe 80GB", plan("--gpu", "a100", status=2))
    assert "precision=fp16" in plan("--gpu", "t4", "precision=bf16", status=2)
    assert "--gpu is given, but device is cpu" in plan("--gpu", "t4", "device=cpu", status=2)
    for rate in ("0", "nan"):
        assert "--bus-bandwidth" in plan("--bus-bandwidth", rate, status=2)


def test_the_card_that_is_here_is_planned_for_unless_another_is_named(job):
    assert "the H100 SXM sustains" in job.run("--dry-run", gpus="--card sm_90")
    assert "the T4 sustains" in job.run("--dry-run", "--gpu", "t4", gpus="--card sm_90")


def test_a_card_with_unknown_rates_is_timed_as_another_and_told_so(job):
    log = job.run("--dry-run", gpus="--card sm_61")
    assert "GTX 1080 Ti are not known, so times are those of the A100" in log
    assert "sm_61, fp32" in log and "sustains 15.6 TFLOP/s" in log
