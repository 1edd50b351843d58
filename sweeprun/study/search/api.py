"""`sweeprun.search`. Optuna and Jinja are an extra, so they are imported only here."""

import os
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.settings import Options
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import NO_LIMIT, read_search
from sweeprun.study.jobfile import read_search_job
from sweeprun.study.launcher import Launcher
from sweeprun.study.planning.cells import Cells
from sweeprun.study.planning.stored import StoredRuns
from sweeprun.values import parse_count

if TYPE_CHECKING:
    from sweeprun.study.search.request import SearchRequest
    from sweeprun.study.search.running import SearchResult


def require_extra(*names: str) -> None:
    if missing := [name for name in names if not find_spec(name)]:
        raise UsageError(f"this needs sweeprun's search extra: pip install {' '.join(missing)}")


def request_for(keywords: Mapping[str, Any], job: str | os.PathLike[str] | None) -> "SearchRequest":
    require_extra("optuna", "cmaes", "jinja2")
    from sweeprun.study.search.request import read_request

    given = {name: value for name, value in keywords.items() if value is not None}
    return read_request(given if job is None else read_search_job(os.fspath(job), given))


class Search(NamedTuple):
    """As an `Errand` is for a list of robots."""

    request: "SearchRequest"
    cells: Cells | None = None

    @property
    def options(self) -> Options:
        return self.request.options

    def run(self, launcher: Launcher) -> "SearchResult":
        from sweeprun.study.search.running import run_search

        return run_search(self.request, launcher, self.cells)


def reopened_search(out: OutputFolder, trials: str | None, machine: Mapping[str, Any]) -> Search | None:
    """The folder's own, if it has yet to end or is to get more trials."""
    record = read_search(out)
    if record is None and trials:
        raise UsageError(f"--trials extends a search, and {out.path} has none.")
    if record is None or (record.conclusion and not trials):
        return None
    stored = StoredRuns(Options(**machine))
    if record.keywords is None or not (cells := stored.cells(stored.search_cells)):
        raise UsageError("this folder has no copy of what its search was made of. Run that command or script again.")
    wanted = len(record.counted) if record.wanted == NO_LIMIT and "deadline" not in machine else record.wanted
    if trials:
        wanted = min(wanted, len(record.counted)) * trials.startswith("+") + parse_count("--trials", trials.lstrip("+"))
    own = {
        name: str(out.search_files / record.keywords[name]) for name in record.keywords.keys() & {"template", "motors"}
    }
    settings: dict[str, Any] = {**cells[0].setup.settings.spelt_out, "reward": None}
    request = request_for({**settings, **record.keywords, **own, **machine, "trials": max(1, wanted)}, None)
    return Search(replace(request, settings=cells[0].setup.settings), Cells.like(cells))


def search(template: Any = None, *, job: str | os.PathLike[str] | None = None, **keywords: Any) -> "SearchResult":
    """Find the best body. `template` is a robot's file, a Jinja template, or a function from parameters to a robot.

    The keywords mirror the flags: `vary={"thigh": (0.1, 0.4), "legs": [4, 6]}`, `where`, `trials`, and so on.
    """
    errand = Search(request_for({"template": template, **keywords}, job))
    with Launcher(errand.options) as launcher:
        return errand.run(launcher)
