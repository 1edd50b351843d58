import os
import subprocess
import sys

import pytest

from sweeprun import UsageError
from sweeprun.machine.calls import CallFailed, Child, Crashed, Stalled
from tests.support import is_alive, wait_until


@pytest.fixture(scope="module")
def child():
    with Child() as child:
        yield child


def test_an_error_comes_back_and_costs_no_process(child):
    pid = child.call("os:getpid")
    with pytest.raises(UsageError, match="whole number"):
        child.call("sweeprun.values:parse_count", "steps", "many")
    with pytest.raises(CallFailed, match="SystemExit: 3"):
        child.call("sys:exit", 3)
    assert child.call("os:getpid") == pid != os.getpid()


def test_a_crash_is_named_and_the_next_call_has_a_new_process(child):
    with pytest.raises(Crashed, match="killed by SIGABRT"):
        child.call("os:abort")
    assert child.call("builtins:abs", -1) == 1


def test_only_a_call_that_makes_no_progress_is_ended(child):
    pid = child.call("os:getpid")
    slow = "import time; from sweeprun.machine.calls import progress\nfor _ in range(25): progress(); time.sleep(0.05)"
    child.call("builtins:exec", slow, {}, limit=1)
    with pytest.raises(Stalled, match=r"no progress for 0\.1 s"):
        child.call("time:sleep", 600, limit=0.1)
    assert not is_alive(pid)


def test_the_caller_hears_that_its_child_compiles(child, tmp_path, caplog):
    code = f"""import os; os.environ["SWEEPRUN_CACHE_DIR"] = {str(tmp_path)!r}
from sweeprun.kernel_cache import KernelCache
for _ in range(2):
    with KernelCache([], "Compiling.").compiling("task"): pass"""
    child.call("builtins:exec", code, {})
    assert caplog.messages == ["Compiling."]


def test_a_busy_child_dies_with_its_caller():
    code = """from sweeprun.machine.calls import Child
(child := Child()).call("builtins:exec", "import logging, os, time; " +
    "logging.getLogger('sweeprun').warning(os.getpid()); time.sleep(600)", {})"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as caller:
        pid = int(caller.stderr.readline())
        caller.kill()
    wait_until(lambda: not is_alive(pid), timeout=20)
