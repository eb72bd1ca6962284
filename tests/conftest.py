import os
import shutil
import subprocess
import sys
import venv
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import shortcuts  # noqa: E402
from tests.support.bench import REPOSITORY, Bench  # noqa: E402
from tests.support.project import Project  # noqa: E402

GUEST_TESTS = REPOSITORY / "tests/rigs/test_numa_guest.py"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    about = "start every process afresh, and draw every plot"
    parser.addoption("--no-shortcuts", action="store_true", help=about)


def pytest_collection_modifyitems(items):
    """The slowest tests start first, so that the parallel workers end together."""
    items.sort(key=lambda item: (item.path != GUEST_TESTS, not item.get_closest_marker("rig")))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    shortcuts.marks = {marker.name for marker in item.iter_markers()}
    if item.path.is_relative_to(REPOSITORY / "tests/report"):
        shortcuts.marks.add("renders_plots")
    if item.config.option.no_shortcuts:
        shortcuts.marks = {"renders_plots"}


@pytest.fixture(scope="session", autouse=True)
def _warm_servers(pytestconfig):
    # Or matplotlib lists the fonts anew for each test that has a cache of its own.
    os.environ.setdefault("MPLCONFIGDIR", matplotlib.get_cachedir())
    with nullcontext() if pytestconfig.option.no_shortcuts else shortcuts.warm_servers():
        yield


@pytest.fixture(autouse=True)
def _restored_variables():
    """Undo what commands, workloads and libraries in this process do to its environment."""
    with patch.dict(os.environ):
        yield


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bench(tmp_path)


@pytest.fixture
def project(bench):
    return Project(bench)


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A git repository of what the package is built from, as it is in the working tree."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(REPOSITORY / "numabench", folder / "numabench")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Installs a requirement into a new environment that borrows only the dependencies."""

    def install(requirement, beside=None):
        folder = tmp_path_factory.mktemp("installed")
        venv.create(folder)
        [packages] = folder.glob("lib/*/site-packages")
        (packages / "dependencies.pth").write_text(str(beside or Path(pytest.__file__).parents[1]))
        flags = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--quiet"]
        subprocess.run(
            [folder / "bin/python", "-m", "pip", "install", *flags, requirement], check=True
        )
        return folder / "bin/numabench"

    return install


@pytest.fixture(scope="session")
def wheel(checkout, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", dist]
    subprocess.run(build, cwd=checkout, check=True, capture_output=True)
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="session")
def from_wheel(wheel, install):
    return install(wheel)
