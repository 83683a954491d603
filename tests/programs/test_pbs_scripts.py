"""What the next PBS job asks for, at sites of several kinds, and what qsig does. The program is a stand-in."""

import itertools
import os
import signal
import time

import pytest
from jobs import ROOT
from schedulers import Pbs

STEPS = itertools.count(1)
OF_ONE_JOB = {"depend", "job_state", "Output_Path", "Variable_List", "Submit_arguments", "submit_args"}


def follower(pbs):
    """Runs a job to its deadline. Returns the next one's attributes."""
    attributes = pbs.run(f"save {next(STEPS)}; status paused deadline")
    assert attributes and pbs.status == 0, pbs.log
    return attributes


def request(attributes):
    return {name: value for name, value in attributes.items() if name not in OF_ONE_JOB}


@pytest.mark.parametrize(
    ("site", "directives", "options"),
    [
        ("polaris", None, ["-A", "project one", "-l", "select=30:system=polaris,walltime=6:00:00"]),
        ("plain", None, ["-Pdeep", "-W", "group_list=ml,hpc@node,umask=027", "-mae", "-M", "a@b,c@d", "-p", "-5"]),
        ("plain", None, ["-q", "gpu@server", "-l", 'note="two words, and more"', "-l", "storage=a/b+c/d", "-N", "x"]),
        ("plain", "#PBS -l nodes=2:ppn=4", ["-l", "nodes=3:ppn=2"]),
        ("projects", "#PBS -l ncpus=48,ngpus=4", ["-P", "a56", "-l", "storage=gdata/a56", "-lmem=90gb"]),
        ("projects", "#PBS -l ncpus=48\n#PBS -P a56\n#PBS -l storage=gdata/a56", []),
        ("rewriting", None, ["-l", "select=4:ncpus=8"]),
        ("torque", "#PBS -l nodes=2:ppn=4:gpus=4", ["-l", "mem=8gb", "-W", "group_list=ml", "-q", "batch"]),
    ],
)
def test_each_job_asks_for_what_the_first_did_and_waits_for_the_last(tmp_path, site, directives, options):
    pbs = Pbs(tmp_path, site)
    pbs.submit(*options, script=directives and pbs.edited_script(directives))
    first = request(pbs.jobs()[0]["attributes"])
    for number in (100, 101):
        attributes = follower(pbs)
        assert request(attributes) == first and attributes["depend"] == f"afterany:{number}.server"
        assert pbs.arguments()[-2:] == ["--deadline", str(pbs.deadline)]
        assert ("A hook may" in pbs.log) == (site == "rewriting")


@pytest.mark.parametrize(
    ("site", "directives", "options"),
    [
        ("polaris", None, ["-A", "one", "-l", "select=30:system=polaris,walltime=6:00:00"]),
        (
            "plain",
            None,
            ["-Pdeep", "-q", "gpu", "-W", "group_list=ml,hpc", "-l", 'note="a, b"', "-l", "select=3:mem=2gb"],
        ),
        ("plain", "#PBS -l nodes=2:ppn=4", ["-l", "nodes=3:ppn=2"]),
        ("projects", "#PBS -l ncpus=48,ngpus=4", ["-P", "a56", "-l", "storage=gdata/a56,ncpus=96,mem=90gb"]),
        ("torque", "#PBS -l nodes=2:ppn=4:gpus=4", ["-l", "mem=8gb", "-W", "group_list=ml", "-q", "batch"]),
    ],
)
def test_a_job_from_a_portal_is_followed_by_its_attributes(tmp_path, site, directives, options):
    pbs = Pbs(tmp_path, site)
    pbs.submit(*options, script=directives and pbs.edited_script(directives))
    pbs.alter({"submit_args" if site == "torque" else "Submit_arguments": ""})
    first = request(pbs.jobs()[0]["attributes"])
    for _ in range(2):
        assert request(follower(pbs)) == first


def test_what_was_meant_for_the_first_job_is_left_out(tmp_path):
    pbs = Pbs(tmp_path)
    pbs.submit("-h", "-a", "2300", "-W", "depend=afterok:1.server,afterany:2.server,block=true,umask=22")
    attributes = follower(pbs)
    assert attributes["depend"] == "afterany:100.server" and attributes["umask"] == "22"
    assert not {"Hold_Types", "Execution_Time", "block"} & set(attributes)


def test_what_qalter_changed_is_kept(tmp_path):
    pbs = Pbs(tmp_path)
    pbs.submit("-A", "spent", "-P", "old")
    changes = {"Account_Name": "fresh", "project": "new", "Resource_List.walltime": "01:00:00"}
    pbs.alter(changes)
    assert changes.items() <= follower(pbs).items()


@pytest.mark.parametrize(("log", "following"), [("logs/my run.txt", "logs/101.server.OU"), ("/dev/null", "/dev/null")])
def test_the_next_job_does_not_write_over_this_one_s_log(tmp_path, log, following):
    pbs = Pbs(tmp_path)
    pbs.submit("-o", log)
    assert follower(pbs)["Output_Path"] == f"login:{pbs.folder / following}"


@pytest.mark.parametrize(("site", "options"), [("plain", []), ("plain", ["-V"]), ("torque", [])])
def test_variables_reach_every_job_unchanged(tmp_path, site, options):
    overrides = ['phases.1.train_data=["a,b",c]', "output_dir=100%2C\\n", "--stop-after", "9"]
    pbs = Pbs(tmp_path, site)
    pbs.config = pbs.config.rename(pbs.folder / "a,b.yaml")
    listed = f""",CONFIG='{pbs.config}',OVERRIDES='{" ".join(overrides)}',HCA="it's,1",FLAGS=-g -p 5"""
    script = pbs.edited_script("#PBS -l nodes=1")
    pbs.submit(*options, script=script, listed=listed)
    for _ in range(3):
        assert "Priority" not in follower(pbs)
        assert pbs.arguments()[:5] == [str(pbs.folder / "out/jobs/100.server.yaml"), *overrides]
        assert (pbs.variables()["HCA"], pbs.variables()["FLAGS"]) == ("it's,1", "-g -p 5")


def test_overrides_may_be_on_several_lines(tmp_path):
    pbs = Pbs(tmp_path)
    pbs.submit(OVERRIDES="seed=1\nthreads=2")
    for _ in range(2):
        follower(pbs)
        assert pbs.arguments()[1:3] == ["seed=1", "threads=2"]


def test_a_job_that_a_released_script_queued_goes_on(tmp_path):
    pbs = Pbs(tmp_path)
    options = ["-l", "select=3:ncpus=4", "-l", "place=scatter", "-l", "walltime=02:00:00", "-A", "a", "-q", "gpu"]
    options += ["-N", "bert", "-W", "depend=afterany:1.server"]
    pbs.submit(
        *options, script=ROOT / "tests/support/released_scripts/openmpi.pbs", OVERRIDES="output_dir=50%2C seed=[1,2]"
    )
    first = request(pbs.jobs()[0]["attributes"])
    for _ in range(2):
        assert request(follower(pbs)) == first and pbs.arguments()[1:3] == ["output_dir=50%2C", "seed=[1,2]"]


def test_a_job_that_pbs_runs_again_keeps_its_copy_of_the_config(tmp_path):
    pbs = Pbs(tmp_path)
    pbs.submit()
    assert pbs.run("exit 137") is None
    pbs.config.write_text("edited: meanwhile\n")
    follower(pbs)
    assert os.listdir(pbs.folder / "out/jobs") == ["100.server.yaml"] and "first" in pbs.read(pbs.arguments()[0])


def test_the_job_after_a_storage_fault_waits_some_minutes(tmp_path):
    pbs = Pbs(tmp_path)
    pbs.submit()
    start = time.mktime(time.strptime(pbs.run("exit 1")["Execution_Time"], "%Y%m%d%H%M"))
    assert 180 < start - time.time() <= 300 and "Execution_Time" not in follower(pbs)


def test_a_queue_that_allows_one_job_says_so_and_loses_nothing(tmp_path):
    pbs = Pbs(tmp_path, "polaris")
    pbs.submit("-A", "a", "-q", "debug-scaling", "-l", "select=4,walltime=1:00:00")
    assert pbs.run("save 1; status paused deadline") is None and pbs.status == 2
    assert "per-user limit" in pbs.log and "submit this script again" in pbs.log


def test_a_member_of_an_array_does_not_submit_the_array_again(tmp_path):
    pbs = Pbs(tmp_path)
    pbs.submit(script=pbs.edited_script("#PBS -J 1-4"))
    assert pbs.run("save 1; status paused deadline") is None and "job array" in pbs.log


@pytest.mark.parametrize(("lines", "gpus", "ranks"), [(48, 4, 8), (4, 4, 8), (2, 4, 4), (3, 0, 6)])
def test_a_node_file_with_a_line_for_each_core_gives_a_rank_for_each_gpu(tmp_path, lines, gpus, ranks):
    pbs = Pbs(tmp_path)
    pbs.nodes = ["one"] * lines + ["two"] * lines
    pbs.submit()
    pbs.run(environment={"GPUS": str(gpus)})
    assert pbs.read("launch").startswith(f"-np {ranks} ") and f"--expect-ranks {ranks} " in pbs.read("launch")
    assert ("--map-by ppr:4:node" in pbs.read("launch")) == (lines == 48)


@pytest.mark.parametrize("site", ["polaris", "torque"])
def test_qsig_pauses_the_run(tmp_path, site):
    pbs = Pbs(tmp_path, site)
    pbs.submit("-A", "a", script=site == "torque" and pbs.edited_script("#PBS -l nodes=1"))
    assert pbs.run("await_signal", meanwhile=lambda: (pbs.await_start(), pbs.qsig(signal.SIGUSR1))) is None
    assert '"paused"' in pbs.read("out/status.json") and "paused on request" in pbs.log


def test_a_script_that_is_killed_does_not_leave_the_job_hanging(tmp_path):
    pbs = Pbs(tmp_path)
    pbs.submit()
    assert pbs.run("command -p sleep 0.3; kill -KILL $PPID; command -p sleep 600") is None and pbs.status == 137
