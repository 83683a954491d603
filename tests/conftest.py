import pytest

pytest.register_assert_rewrite("jobs")


@pytest.fixture
def job(tmp_path):
    from jobs import Job

    return Job(tmp_path)
