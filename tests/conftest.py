import os

import pytest

pytest.register_assert_rewrite("jobs")
# For PyTorch here and for the programs: an idle OpenMP thread must not spin on a core that another test needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the tests that share reference runs on one worker: those of a file, and all that share the profiles."""
    for item in items:
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(folder if folder == "profile" else item.path.stem))


@pytest.fixture
def job(tmp_path):
    from jobs import Job

    return Job(tmp_path)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The small config, run to its end by one process."""
    from jobs import Job

    job = Job(tmp_path_factory.mktemp("unbroken"))
    job.run()
    return job


@pytest.fixture
def endless(job):
    """A run that only a pause will end."""
    job.config["phases"] = [job.config["phases"][0] | {"steps": 10**7}]
    return job
