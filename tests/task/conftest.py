import itertools

import pytest

from sweeprun.checks.job import check_robot
from sweeprun.task.make import make_env, prepare_process, runtime_of

prepare_process()


@pytest.fixture
def written(tmp_path):
    paths = (tmp_path / f"robot{number}.xml" for number in itertools.count())

    def write(xml):
        (path := next(paths)).write_text(xml)
        return path

    return write


@pytest.fixture
def make(written):
    """An env, guarded as in training."""
    return lambda xml, env="walk", **kwargs: make_env(env, written(xml), kwargs)


@pytest.fixture
def player(make):
    return lambda xml, env="walk", **kwargs: runtime_of(env).player(make(xml, env, **kwargs))


@pytest.fixture
def check(written, tmp_path):
    return lambda xml, env="walk", **kwargs: check_robot(written(xml), tmp_path, env, kwargs)
