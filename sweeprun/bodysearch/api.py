"""`sweeprun.search`. Optuna and Jinja are an extra, so they are imported only here."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sweeprun.errors import UsageError
from sweeprun.sweep.jobfile import read_search_job
from sweeprun.sweep.observer import Observer

if TYPE_CHECKING:
    from sweeprun.bodysearch.request import SearchRequest
    from sweeprun.bodysearch.running import SearchResult


def require_extra(*names: str) -> None:
    if missing := [name for name in names if not find_spec(name)]:
        raise UsageError(f"this needs sweeprun's search extra: pip install {' '.join(missing)}")


def request_for(keywords: Mapping[str, Any], job: str | os.PathLike[str] | None) -> "SearchRequest":
    require_extra("optuna", "cmaes", "jinja2")
    from sweeprun.bodysearch.request import read_request

    given = {name: value for name, value in keywords.items() if value is not None}
    return read_request(given if job is None else read_search_job(os.fspath(job), given))


def search(template: Any = None, *, job: str | os.PathLike[str] | None = None, **keywords: Any) -> "SearchResult":
    """Find the best body. `template` is a robot's file, a Jinja template, or a function from parameters to a robot.

    The keywords mirror the flags: `vary={"thigh": (0.1, 0.4), "legs": [4, 6]}`, `where`, `trials`, and so on.
    """
    request = request_for({"template": template, **keywords}, job)
    from sweeprun.bodysearch.running import run_search

    return run_search(request, Observer())
