"""job.json, result.json and search.json of formats 1 to 3.

They stored settings only in part, and left the rest to the defaults of the time.
"""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from sweeprun.store.atomic import digest_of, read_sealed
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.layout import FORMAT, JobFolder, RunFolder

Table = dict[str, Any]
# A record left these out at these values.
_PPO: Table = {"final_noise": None, "termination_cost": 0.0, "saturation_cost": 0.0, "starts": 1, "trial_share": 0.04}
_PPO |= {"noise_step": 0.7, "horizon_stretch": 1.0, "ending": 0.0, "cooling": 0, "mirror": False, "draft": False}
_PPO |= {"patience": 0}
_OF_A_SEARCH = {"template", "vary", "where", "start", "trials", "sampler", "final_seeds", "stop_early", "tags"}
_OF_A_SEARCH |= {"rank_by", "allow", "skip_flagged", "motors"}


@cache
def _task_defaults() -> dict[str, Table]:
    """Those of 0.3.0. The releases before it had the same, for fewer kwargs."""
    return dict(json.loads(Path(__file__).with_name("task_defaults.json").read_bytes()))


def _whole_ppo(recorded: Mapping[str, Any]) -> Table:
    """With the settings that then followed from the others."""
    ppo = _PPO | dict(recorded)
    was_fitted = ppo["starts"] > 1 or ppo["horizon_stretch"] > 1
    return ppo | {
        "lr_schedule": "constant" if ppo["ending"] or ppo["cooling"] else ppo["lr_schedule"],
        "trial_share": 0.0 if ppo["ending"] else ppo["trial_share"],
        "try_all_starts": not ppo["ending"],
        "quiet_servos": ppo["starts"] > 1 and ppo["log_std_init"] == 0,
        "balancing_entropy": 0.3 if was_fitted else 1.0,
        "balancing_cost": 0.0 if was_fitted and ppo["termination_cost"] == 250 else 1.0,
    }


def upgrade_recorded(recorded: Mapping[str, Any]) -> Table:
    """A record's `settings`."""
    return {**recorded, "ppo": _whole_ppo(recorded["ppo"])} if "ppo" in recorded else dict(recorded)


def spelt_out(typed: Mapping[str, Any], recorded: Mapping[str, Any]) -> Table:
    """From the keywords that the user gave, and an upgraded record's settings."""
    settings = {**typed, **{name: value for name, value in recorded.items() if value is not None}}
    if settings.get("command"):
        return settings
    kwargs = _task_defaults().get(settings["env"], {}) | settings["env_kwargs"]
    return settings | {"env_kwargs": kwargs, "scale_lr": settings.get("scale_lr", False) and not recorded}


def task_text(recorded: Mapping[str, Any], sources: Mapping[str, str]) -> str:
    """A record's `task`, which format 1 does not store."""
    words = [recorded.get("command") or recorded["env"]]
    defaults = _task_defaults().get(words[0], {})
    kwargs = recorded.get("env_kwargs", {}).items()
    words += [f"{name}={json.dumps(value)}" for name, value in kwargs if (name, value) not in defaults.items()]
    has_own_files = "{name}" in recorded.get("command", "")
    shared = sorted(digest for path, digest in sources.items() if not has_own_files or path.endswith((".py", ".sh")))
    return " ".join(words + [f"#{digest_of(shared)[:6]}"] * bool(shared))


def is_old(content: Table) -> bool:
    return content.get("format", 3) in (1, 2, 3)


def upgrade_result(content: Table) -> Table:
    if not is_old(content):
        return content
    if (content.get("distance") or 0) < 0 and content.get("metrics", {}).get("cost_of_transport"):
        content["metrics"]["cost_of_transport"] = None  # it was given for going backwards too
    return content | {"settings": content.get("settings") and upgrade_recorded(content["settings"])}


@lru_cache(maxsize=4)
def _choices_by_body(checks: Path, changed_at: int) -> dict[tuple[object, ...], list[Table]]:
    found: dict[tuple[object, ...], list[Table]] = {}
    for check in (read_sealed(path)[0] for path in checks.glob("*.json")):
        if check and check.get("choices"):
            found.setdefault(tuple(map(check.get, BODY_METRICS)), []).append(check["choices"])
    return found


def as_it_started(folder: JobFolder, settings: Table) -> Table:
    """A run's settings, with env kwargs that keep its stance, range and lack of a fall rule under today's rules.

    Only its check has those. A run does not name its check, but has the same figures for the body.
    """
    result, _ = read_sealed(RunFolder(folder.path).result, bulky="curve")
    if not result or settings.get("env_kwargs", {}).get("action_range") is None:
        return settings
    checks = folder.path.absolute().parent.with_name("checks")
    by_body = _choices_by_body(checks, checks.stat().st_mtime_ns) if checks.is_dir() else {}
    own = by_body.get(tuple(map(result.get("metrics", {}).get, BODY_METRICS)), [])
    agreed = {name: text for name, text in own[0].items() if all(c.get(name) == text for c in own)} if own else {}
    kwargs: Table = {"fall_height": None} if agreed.get("fall_height") == "none" else {}
    if settings["env_kwargs"]["action_range"] == "auto" and "action_range" in agreed:
        kwargs["action_range"] = float(agreed["action_range"].removesuffix(" rad"))
    if agreed.get("keyframe") == "qpos0":
        kwargs["find_stance"] = False
    # A stance that was found paid no heed to loops, so it is no pose that they can take.
    has_loops = any(b"<equality" in path.read_bytes() for path in folder.robot.rglob("*.xml"))
    if agreed.get("keyframe") == "found" and "pose" in agreed and not has_loops:
        # It lists no joint that is at 0, and a bare * stands for those without names, which no motor drives.
        named = [each for each in agreed["pose"].split(",") if not each.startswith("*:")]
        kwargs |= {"find_stance": False, "pose": ",".join(named) or None}
    return settings | {"env_kwargs": settings["env_kwargs"] | kwargs}


def upgrade_job(content: Table, folder: JobFolder) -> Table:
    if not is_old(content):
        return content
    result, _ = read_sealed(RunFolder(folder.path).result, bulky="curve")
    recorded = upgrade_result(result).get("settings") if result else None
    settings = as_it_started(folder, spelt_out(content["settings"], recorded or {}))
    return {
        "format": FORMAT,
        "name": content["name"],
        "main_file": content["entry"],
        "steps": content["steps"],
        "code": {**content["import_paths"], "sources": content["sources"]},
        "settings": settings,
    }


def upgrade_search(content: Table) -> Table:
    """Its settings are now those of its launch's cells."""
    if not is_old(content):
        return content
    seeds = {f"--{name}": content["terms"]["settings"][name] for name in ("seed", "seeds")}
    keywords = content.get("keywords") and {k: v for k, v in content["keywords"].items() if k in _OF_A_SEARCH}
    keywords = keywords and keywords | {"sampler": content["terms"]["--sampler"]}  # which was never chosen for it
    return {"winners": [], **content, "terms": content["terms"] | seeds, "keywords": keywords}
