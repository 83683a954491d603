"""Whether another job follows, under both schedulers. The program is a stand-in that ends as each test says."""

import os
import signal

import pytest
from jobs import ROOT
from schedulers import Pbs, Slurm

RELEASED = ROOT / "tests/support/released_scripts"
DEADLINE = "save 1; status paused deadline"
STORAGE = "status failed storage; exit 1"


@pytest.fixture(params=[Pbs, Slurm])
def scheduler(request, tmp_path):
    scheduler = request.param(tmp_path)
    scheduler.submit()
    return scheduler


@pytest.fixture
def slurm(tmp_path):
    slurm = Slurm(tmp_path)
    slurm.submit()
    return slurm


@pytest.mark.parametrize(
    ("behaviour", "follows", "status"),
    [
        # The launcher has changed the program's status.
        (f"{DEADLINE}; exit 2", True, 0),
        ("save 1; status finished; exit 143", False, 0),
        ("save 1; status paused signal; exit 1", False, 0),
        ("save 1; status paused stop_file; exit 137", False, 0),
        ("save 1; status diverged; exit 137", False, 3),
        ("save 1; status failed input; exit 1", False, 2),
        ("save 1; status failed lost_rank; exit 3", True, 4),
        ("save 1; status failed system; exit 2", True, 1),
        ("status failed storage; exit 137", True, 1),
        ("status failed system; exit 1", False, 1),
        ("status failed lost_rank; exit 1", False, 4),
        ("status paused deadline", False, 1),
        # It was killed, or could not write.
        ("save 1; status running; exit 137", True, 137),
        ("save 1; status running; exit 0", True, 0),
        ("status running; exit 137", False, 137),
        ("status running; exit 1", True, 1),
        # Another job holds the folder, and goes on writing.
        ("save 1; status running; exit 2", False, 2),
        ("save 1; exit 137", False, 137),
    ],
)
def test_status_json_comes_before_the_launcher_s_status(slurm, behaviour, follows, status):
    assert (bool(slurm.run(behaviour)), slurm.status) == (follows, status), slurm.log


@pytest.mark.parametrize(
    ("earlier", "status", "follows", "message"),
    [
        ("paused deadline", 2, False, "needs a person"),
        ("paused deadline", 0, False, "nothing to train"),
        ("failed storage", 137, False, "no new checkpoint"),
        ("finished", 1, True, "tries again"),
        ("failed input", 1, True, "tries again"),
    ],
)
def test_an_earlier_job_s_status_is_never_acted_on(slurm, earlier, status, follows, message):
    slurm.run(f"save 1; status {earlier}")
    slurm.submit()
    assert (bool(slurm.run(f"exit {status}")), slurm.status) == (follows, status) and message in slurm.log


def test_the_same_words_written_again_are_this_job_s(slurm):
    assert slurm.run(STORAGE) and slurm.run("status failed storage; exit 137")


def test_a_checkpoint_that_has_gone_is_no_progress(slurm):
    assert slurm.run(f"{DEADLINE}; save 10")
    assert slurm.run("rmdir out/checkpoints/*/global_step_10; status running; exit 137") is None


def test_three_jobs_follow_storage_faults_in_a_row_and_a_checkpoint_starts_the_count_again(scheduler):
    assert scheduler.run(STORAGE) and scheduler.run(DEADLINE)
    assert scheduler.run(STORAGE) and "(1 of 3)" in scheduler.log
    assert scheduler.run("exit 1") and "(2 of 3)" in scheduler.log
    assert scheduler.run(environment={"OPEN_STATUS": "1"}) and "(3 of 3)" in scheduler.log
    assert scheduler.run(STORAGE) is None and "4 in a row" in scheduler.log and scheduler.status == 1
    assert scheduler.arguments()[0].startswith(str(scheduler.folder / "out/jobs"))
    scheduler.submit()
    assert scheduler.run(STORAGE) and "(1 of 3)" in scheduler.log


def test_a_status_that_cannot_be_read_is_a_storage_fault(slurm):
    slurm.run("save 1; status finished")
    (slurm.folder / "arguments").unlink()
    slurm.command("cat", '[[ $2 != */status.json ]] || { echo "cat: $2: Input/output error" >&2; exit 1; }; exit 9')
    slurm.submit()
    assert slurm.run() and "Input/output error" in slurm.log and not (slurm.folder / "arguments").exists()


@pytest.mark.parametrize(("error", "follows"), [("Input/output error", True), ("Disk quota exceeded", None)])
def test_a_config_that_cannot_be_copied(slurm, error, follows):
    slurm.command("cp", f'echo half > "$3"; echo "cp: {error}" >&2; exit 1')
    assert slurm.run() is follows and error in slurm.log and slurm.status == (1 if follows else 2)
    assert os.listdir(slurm.folder / "out/jobs") == []


def test_a_scheduler_that_does_not_answer_is_asked_again(scheduler):
    for command in ("qstat", "squeue", "scontrol"):
        scheduler.fail(command, 2)
    scheduler.fail("qsub", 4)  # each attempt has two forms
    assert scheduler.run(DEADLINE) and scheduler.status == 0
    assert scheduler.read("waits").split() == ["2", "4", "2", "4"]
    assert scheduler.arguments()[-2:] == ["--deadline", str(scheduler.deadline)]


def test_one_that_never_does_is_reported(scheduler):
    for command in ("qsub", "scontrol"):
        scheduler.fail(command, 100)
    assert scheduler.run(DEADLINE) is None and scheduler.status == 2 and "submit this script again" in scheduler.log


@pytest.mark.parametrize(("seconds", "follows"), [(3600, False), (0, True)])
def test_sigterm_ends_the_chain_unless_the_time_limit_sent_it(scheduler, seconds, follows):
    def terminate():
        scheduler.await_start()
        scheduler.signal(signal.SIGTERM)

    assert bool(scheduler.run("await_signal", seconds, meanwhile=terminate)) == follows, scheduler.log
    assert '"paused"' in scheduler.read("out/status.json")


def test_a_request_to_pause_counts_even_if_it_kills_the_launch(scheduler):
    def ask():
        scheduler.await_start()
        scheduler.signal(signal.SIGUSR1)

    assert scheduler.run("save 1; status running; touch started; command -p sleep 60", meanwhile=ask) is None
    assert "on request" in scheduler.log


def test_a_job_id_that_comes_round_again_overwrites_no_config(slurm):
    slurm.run()
    slurm.config.write_text("second: version\n")
    slurm.submit()
    assert slurm.run(DEADLINE) and slurm.run() is None
    assert slurm.arguments()[0] == str(slurm.folder / "out/jobs/7-2.yaml")
    assert [slurm.read(f"out/jobs/{name}.yaml") for name in ("7", "7-2")] == ["first: version\n", "second: version\n"]


def test_the_link_to_the_config_replaces_no_file_of_the_user_s(slurm):
    (slurm.folder / "slurm-7.yaml").write_text("mine")
    assert slurm.run(DEADLINE) is None and slurm.status == 2 and "slurm-7.yaml" in slurm.log
    assert slurm.read("slurm-7.yaml") == "mine" and not (slurm.folder / "out").exists()


@pytest.mark.parametrize("word", ["NONE", "UNLIMITED", "N/A", "Unknown"])
def test_a_word_for_the_end_time_is_no_deadline(slurm, word):
    slurm.run("status finished", environment={"END_TIME": word})
    assert slurm.status == 0 and "--deadline" not in slurm.arguments()
    assert ("warning" in slurm.log) == (word not in ("NONE", "UNLIMITED"))


def test_a_user_s_filter_for_squeue_does_not_hide_the_job(slurm):
    slurm.run(environment={"SQUEUE_STATES": "PENDING"})
    assert slurm.arguments()[-1] == str(slurm.deadline) and "warning" not in slurm.log


def test_the_last_member_of_an_array_requeues_only_itself(slurm):
    assert slurm.run(DEADLINE, environment={"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3", "JOB": "7_3"})


def test_a_released_slurm_script_still_chains_and_stops(slurm):
    slurm.submit("seed=1", script=RELEASED / "slurm.sbatch")
    assert slurm.run(DEADLINE) and slurm.run(STORAGE) and slurm.run(STORAGE) and slurm.run(STORAGE) is None
    assert slurm.arguments()[:2] == [str(slurm.folder / "out/jobs/7.yaml"), "seed=1"]


def test_a_job_that_a_released_slurm_script_requeued_goes_on_under_this_one(slurm):
    slurm.submit(script=RELEASED / "slurm.sbatch")
    assert slurm.run(DEADLINE)
    slurm.config.unlink()
    slurm.words[0] = str(ROOT / "scripts/jobs/slurm.sbatch")
    assert slurm.run("save 2; status paused deadline") and slurm.arguments()[0].endswith("out/jobs/7.yaml")
