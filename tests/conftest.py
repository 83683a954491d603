import pytest

pytest.register_assert_rewrite("jobs")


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
