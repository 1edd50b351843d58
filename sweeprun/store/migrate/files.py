"""job.json, result.json and search.json of formats 1 to 3.

They stored settings only in part, and left the rest to the defaults of the time.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from sweeprun.store.atomic import digest_of, read_sealed
from sweeprun.store.layout import FORMAT, JobFolder, RunFolder

Table = dict[str, Any]
DECIDING = ("mujoco", "gymnasium", "stable-baselines3", "sweeprun-numerics")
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


def hashes_in(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def _choices(folder: JobFolder, recorded: Table, versions: Table, body: str) -> Table:
    """Those of a run's check. A run does not name it, so its name is worked out as 0.3.0 and 0.2.0 did."""
    task: list[Any] = [recorded["env"], recorded["env_kwargs"], [], {name: versions.get(name) for name in DECIDING}]
    function = recorded.get("reward", "").rpartition(":")[2]
    for reward in folder.path.glob(f"{folder.REWARD}/*.py"):
        called = function if function.isidentifier() else "reward"
        task.append(hashlib.sha256(reward.read_bytes() + b"\0" + called.encode()).hexdigest())
    for mark, edition in product(([], ["as in Python"]), (4, 3)):
        key = hashlib.sha256((digest_of([task + mark, edition]) + body).encode()).hexdigest()[:16]
        if check := read_sealed(folder.path.absolute().parent.with_name("checks") / f"{key}.json")[0]:
            return dict(check.get("choices") or {})
    return {}


def as_it_started(folder: JobFolder, settings: Table, recorded: Table, versions: Table, body: str) -> Table:
    """A run's settings, with env kwargs that keep its stance, range and fall rules, whatever today's rules say."""
    given = settings.get("env_kwargs", {})
    if "action_range" not in given or not recorded:
        return settings
    chosen = _choices(folder, recorded, versions, body)
    kwargs: Table = {"fall_height": None} if chosen.get("fall_height") == "none" else {}
    for name in ("action_range", "max_tilt"):
        if given[name] == "auto" and name in chosen:
            kwargs[name] = None if chosen[name] == "none" else float(chosen[name].split()[0])
    if chosen.get("keyframe") == "qpos0":
        kwargs["find_stance"] = False
    if chosen.get("keyframe") == "found" and "pose" in chosen and not _has_loops(folder):
        # It lists no joint that is at 0, and a bare * stands for those without names, which no motor drives.
        named = [each for each in chosen["pose"].split(",") if not each.startswith("*:")]
        kwargs |= {"find_stance": False, "pose": ",".join(named) or None}
    return settings | {"env_kwargs": given | kwargs}


def _has_loops(folder: JobFolder) -> bool:
    """A stance that was found paid no heed to them, so it is no pose that they can take."""
    return any(b"<equality" in path.read_bytes() for path in folder.robot.rglob("*.xml"))


def upgrade_job(content: Table, folder: JobFolder) -> Table:
    if not is_old(content):
        return content
    result, _ = read_sealed(RunFolder(folder.path).result, bulky="curve")
    recorded = (result and upgrade_result(result).get("settings")) or {}
    settings = spelt_out(content["settings"], recorded)
    if result:
        listing = "".join(f"{path}\0{sha256}\n" for path, sha256 in sorted(hashes_in(folder.robot).items()))
        body = hashlib.sha256(listing.encode()).hexdigest()
        settings = as_it_started(folder, settings, recorded, result.get("versions") or {}, body)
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
    return {"winners": [], **content, "terms": content["terms"] | seeds, "keywords": keywords}
