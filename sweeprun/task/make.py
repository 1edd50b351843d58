"""Building the env for one robot. Only child processes do this."""

import contextlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sweeprun import compat
from sweeprun.store.jobs import UserCode
from sweeprun.store.layout import JobFolder
from sweeprun.store.task_files import TASK_FILES
from sweeprun.task.envs.guard import InstabilityGuard
from sweeprun.task.envs.state import SAMPLE_XML, AnyEnv
from sweeprun.task.registry import find_task
from sweeprun.task.runtime import Runtime
from sweeprun.task.user.sources import ReadWatch, library_folders, require_unchanged
from sweeprun.values import from_strict_json


def prepare_process(code: UserCode | None = None) -> None:
    """Keep MUJOCO_LOG.TXT out of the user's folder, and find modules where the launcher would."""
    compat.keep_log_out_of_files()
    if code:
        if os.path.isdir(code.cwd):
            os.chdir(code.cwd)
        # The fork server's own path is that of an earlier moment, perhaps in another working folder.
        libraries = library_folders()
        kept = [path for path in sys.path if os.path.join(path, "").startswith(libraries) or path in code.sys_path]
        sys.path[:] = dict.fromkeys([*kept, *code.sys_path, *sys.path])
        sys.path_importer_cache.clear()
        # Python takes a file that was edited within a second, to the same size, for the one that it has cached.
        sys.dont_write_bytecode = True
        require_unchanged(code.sources)


def watch_reads(env: str, code: UserCode, folder: JobFolder) -> Callable[[], dict[str, str]]:
    """In a job. The result gives the files that a user's env has read so far, beyond those in the run's id."""
    if (task := find_task(env)).is_built_in and not task.file:
        return dict
    watch = ReadWatch(folder.path)
    # Relative where they can be, so that a copy of the project is checked against its own files.
    home = os.path.join(code.cwd, "")
    return lambda: {
        path.removeprefix(home): hash_ for path, hash_ in watch.files.items() if hash_ not in code.sources.values()
    }


def runtime_of(env: str) -> Runtime[Any]:
    task = find_task(env)
    runtime: Runtime[Any] = pkgutil.resolve_name(task.runtime)(task)
    return runtime


def make_env(env: str, xml: Path, kwargs: Mapping[str, Any], like: AnyEnv | None = None) -> InstabilityGuard:
    """`like` is an env that was made with the same arguments, whose work need not be done again."""
    # An absolute str: gymnasium looks any other name up among its own robots.
    arguments = {"xml_file": str(xml.absolute()), **from_strict_json(dict(kwargs))}
    return InstabilityGuard(runtime_of(env).make(like and like.unwrapped, **arguments))


@contextlib.contextmanager
def minding_users_code(reward: str | None, fail: Callable[[str], None]) -> Iterator[None]:
    """In a job: a user's reward or task that fails or hangs ends it with that reason, as another try would too."""
    if reward is None and not TASK_FILES:
        yield
        return
    from sweeprun.task.user.program import blame, end_process_on_a_hang

    def fail_with_advice(reason: str) -> None:
        fail(f"{reason}{'.' * (not reason.endswith('?'))} After a launch, `sweeprun logs` shows its traceback.")

    end_process_on_a_hang(fail_with_advice)
    try:
        yield
    except (Exception, SystemExit) as error:
        if not (blamed := blame(error)):
            raise
        fail_with_advice(str(blamed).rstrip("."))


def load_rules(env: str, notify: Callable[[str], None]) -> None:
    """In a fork server: compile a task's rules, or load them, so that no job has to."""
    from sweeprun.task.kernels.compiled import CACHE

    name = find_task(env).id.replace("/", "-")
    CACHE.load(lambda: runtime_of(env).compile(make_env(env, SAMPLE_XML, {}).unwrapped), notify, name)
