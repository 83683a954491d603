"""Standard output that is closed, full or hung up."""

import os
import signal
import subprocess
import time

import pytest
from jobs import BUILD, ENVIRONMENT, SAMPLE, assert_same_run, contents, run_command

BIN = BUILD / "bin"


def with_streams(redirection, command):
    return ["sh", "-c", f'exec "$@" {redirection}', "sh", *map(str, command)]


def run_without_a_reader(command):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        return subprocess.run(list(map(str, command)), env=ENVIRONMENT, stdout=pipe, stderr=pipe).returncode


@pytest.mark.parametrize("redirection", [None, ">&-", "<&- >&- 2>&-", ">/dev/full 2>&1"])
def test_a_run_outlives_its_log(job, unbroken, redirection):
    if redirection:
        run_command(with_streams(redirection, job.command()))
    else:
        assert run_without_a_reader(job.command()) == 0
    assert_same_run(job, unbroken)
    assert "finished at" in (job.output / "logs/phase-2.txt").read_text()


def test_encoding_outlives_its_log(tmp_path):
    (tmp_path / "text.txt").write_text("the owl sleeps .\nthe fox runs .\n\n" * 9)
    encode = [BIN / "bert_data", "encode", tmp_path / "text.txt", "--tokenizer", SAMPLE / "vocab.txt", "--output"]
    run_command([*encode, tmp_path / "a"])
    assert run_without_a_reader([*encode, tmp_path / "b"]) == 0
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_result_that_cannot_be_printed_is_a_failure(job, unbroken, tmp_path, redirection):
    model = unbroken.checkpoint(2, 4)
    (tmp_path / "line.txt").write_text("the owl\n")
    commands = [job.command(flag) for flag in ("--dry-run", "--print-output-dir", "--list-keys", "--version")]
    commands += [
        job.command("--benchmark", 1, "--phase", 1),
        [BIN / "bert_model", "info", model],
        [BIN / "bert_model", "fill-mask", model, "the [MASK] sleeps .", "device=cpu"],
        [BIN / "bert_data", "inspect", SAMPLE / "seq32"],
        [BIN / "bert_data", "tokenize", "--tokenizer", model, tmp_path / "line.txt"],
        [BIN / "bert_doctor", "device=cpu"],
    ]
    for command in commands:
        assert "standard output" in run_command(with_streams(redirection, command), status=1), command


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_hangup_pauses_unless_it_is_ignored(endless, is_ignored):
    # With all of Open MPI's layers, since UCX takes this signal for itself.
    environment = {name: value for name, value in ENVIRONMENT.items() if name != "OMPI_MCA_pml"}
    command = ["nohup"] * is_ignored + endless.command()
    metrics = endless.output / "metrics.jsonl"

    def wait_for_steps(count):
        while not metrics.exists() or metrics.read_text().count("\n") < count:
            assert process.poll() is None
            time.sleep(0.01)

    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for_steps(2)
            process.send_signal(signal.SIGHUP)
            if is_ignored:
                wait_for_steps(metrics.read_text().count("\n") + 5)
                (endless.output / "STOP").touch()
            assert process.wait(120) == 0
        finally:
            process.kill()
    assert endless.cause() == ("stop_file" if is_ignored else "signal")
    assert endless.status() == ("paused", 1, endless.saved_steps(1)[-1])


def test_a_limit_on_file_size_is_an_error_and_not_a_kill(job):
    limited = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", *job.command()]
    assert "File too large" in run_command(limited, status=1, environment={"PMIX_MCA_gds": "hash"})
    assert (job.status()[0], job.cause()) == ("failed", "storage")
