import gc
import os
import secrets
import shutil

import pytest

from sweeprun.machine.cores import CorePool
from sweeprun.machine.interpreter import THREAD_VARIABLES
from sweeprun.machine.local import LocalBackend
from sweeprun.study import launcher
from tests.support import REPO, Cli

# As in a run's own process, and before any test imports torch.
os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
_MOST_IDLE_BACKENDS = 3  # each may hold gigabytes
# By pytest, torch, and a training job that runs in the test's own process.
_SET_IN_PASSING = (
    "PYTEST_CURRENT_TEST",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUDA_VISIBLE_DEVICES",
    "PYTORCH_NVML_BASED_CUDA_CHECK",
)
# The longest files begin, so that the workers end together. The first two compile different kernels.
_FIRST = (
    "cli/test_unattended.py",
    "task/test_parts.py",
    "released/test_folders.py",
    "cli/test_launch.py",
    "report/test_page.py",
    "cluster/test_dask_sweeps.py",
    "study/search/test_search_command.py",
    "study/test_deadline.py",
    "study/test_sequences.py",
    "task/test_walk.py",
    "export/test_export.py",
    "cli/test_morning.py",
    "train/test_same_algorithm.py",
    "study/test_race.py",
    "study/test_sturdiness.py",
    "cluster/test_dask_refusals.py",
    "report/test_rendering.py",
    "study/test_api.py",
    "task/test_reward.py",
    "train/test_resume.py",
    "train/test_swift.py",
    "train/test_compiled.py",
    "train/test_products.py",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "in_process: `cli` runs its commands in the test's own process")


def pytest_collection_modifyitems(items):
    places = {REPO / "tests" / name: place for place, name in enumerate(_FIRST)}
    items.sort(key=lambda item: places.get(item.path, len(places)))
    gc.freeze()  # or each full collection scans all that torch and the rest have imported


@pytest.fixture(autouse=True, scope="session")
def _own_leases():
    """Tests neither wait for a real sweep on this host nor hold one up."""
    os.environ["SWEEPRUN_LEASE_NAMESPACE"] = f"sweeprun-test-{secrets.token_hex(4)}"


@pytest.fixture(autouse=True, scope="session")
def _warm_servers(_own_leases):
    """Launches from this process share their fork servers, as those of one `Sweep` do. Each takes seconds to warm."""
    idle = []

    class Shared(LocalBackend):
        def close(self):
            if self._jobs or self._broken:
                super().close()
                return
            self._cores.close()
            self._said.clear()
            idle.append(self)
            if len(idle) > _MOST_IDLE_BACKENDS:
                idle.remove(coldest := min(idle, key=lambda each: len(each._servers)))
                LocalBackend.close(coldest)

    def make(topology, *, jobs, lease):
        environment = {name: value for name, value in os.environ.items() if name not in _SET_IN_PASSING}
        terms = (os.getpid(), frozenset(environment.items()))
        if fitting := [each for each in idle if each.terms == terms]:
            idle.remove(backend := max(fitting, key=lambda each: len(each._servers)))
            backend._capacity, backend._cores = topology.capacity(jobs), CorePool(topology, lease=lease)
        else:
            backend = Shared(topology, jobs=jobs, lease=lease)
        backend.terms = terms
        return backend

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "LocalBackend", make)
        yield
    for backend in idle:
        LocalBackend.close(backend)


@pytest.fixture(autouse=True)
def _cold_servers(request):
    """A test of how processes begin and end has its own, with the mark `cold_servers`."""
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("cold_servers"):
            patch.setattr(launcher, "LocalBackend", LocalBackend)
        yield


@pytest.fixture
def cli(request, tmp_path):
    """The real command, run in an empty folder. With the mark `in_process` its calls share the warm fork servers."""
    with Cli(tmp_path, in_process=bool(request.node.get_closest_marker("in_process"))) as command:
        yield command


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("chromium", path="/usr/bin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def open_report(browser):
    """Opens a file offline. The test fails if the page throws, opens a dialog or asks for another file."""
    contexts, problems = [], []

    def open_page(path, base=None, **screen):
        allowed = ((base or path).as_uri(), "data:", "blob:", "about:")
        contexts.append(browser.new_context(offline=True, **screen))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on(
            "request",
            lambda sent: sent.url.startswith(allowed) or problems.append(sent.url),
        )
        page.goto(path.as_uri(), timeout=120_000)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems
