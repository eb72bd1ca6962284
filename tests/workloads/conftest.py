import pytest

from tests.support.workloads import load_workload


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the path of one of the models in `tests.support.exported`, by its name."""
    from tests.support.exported import export

    folder = tmp_path_factory.mktemp("exported")
    return lambda name: export(name, folder)


@pytest.fixture
def load(exported):
    return lambda name, **settings: load_workload(str(exported(name)), **({"batch": 2} | settings))
