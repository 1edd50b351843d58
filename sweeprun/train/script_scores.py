"""Reading a score from what a user's own trainer left behind."""

import csv
import json
import math
import re
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

from sweeprun.values import finite_or_none, is_number

# SB3's column, then those of baselines' ppo2 and ppo1 and of Stable Baselines 2.
_SCORE = ("rollout/ep_rew_mean", "eprewmean", "EpRewMean", "ep_reward_mean", "ep_rewmean")
_LENGTH = ("rollout/ep_len_mean", "eplenmean", "EpLenMean", "ep_len_mean")
_STEPS = ("time/total_timesteps", "misc/total_timesteps", "total_timesteps", "TimestepsSoFar")
_OPTIONAL_NUMBERS = ("eplenmean", "recent_return", "eval_mean", "eval_std", "distance", "steps", "episodes")
_EVALUATION = re.compile(r"(?<![a-z])(eval|evaluation|test)(?![a-z])")
_WINDOW, _RECENT, _CURVE_STEPS = 100, 10, 2048


class NoScore(Exception):
    pass


def read_scores(files: list[Path]) -> dict[str, Any]:
    """From the first of these that holds a score: score.json, progress.csv, Monitor files."""
    try:
        if own := _only([file for file in files if file.name == "score.json"]):
            return _from_json(own)
        progress = _only([file for file in files if file.name == "progress.csv"])
        if progress and (logged := _from_progress(progress)):
            return logged
        if monitors := [file for file in files if file.name.endswith("monitor.csv")]:
            return _from_monitors(monitors)
    except (csv.Error, UnicodeDecodeError, OSError) as error:
        raise NoScore(f"its files cannot be read: {error}") from None
    if progress:
        raise NoScore(f"its progress.csv has no value under {_SCORE[0]} or {_SCORE[1]}. Did an episode end?")
    raise NoScore("it wrote no score.json, progress.csv or Monitor file in {dir}. Point its log folder there.")


def _only(files: list[Path]) -> Path | None:
    if len(files) > 1:
        raise NoScore(f"it wrote {len(files)} files named {files[0].name}. Write one, or a score.json.")
    return files[0] if files else None


def _number(value: Any) -> float | None:
    try:
        return finite_or_none(float(value))
    except (TypeError, ValueError, OverflowError):
        return None


def _from_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise NoScore(f"its score.json is not JSON: {error}.") from None
    score = content.get("eprewmean") if isinstance(content, dict) else None
    if not is_number(score) or _number(score) is None:
        raise NoScore(f'its score.json needs a finite number under "eprewmean", and has {score!r}.')
    scores: dict[str, Any] = {name: _number(content.get(name)) for name in ("eprewmean", *_OPTIONAL_NUMBERS)}
    scores.update({name: int(scores[name]) for name in ("steps", "episodes") if scores[name] is not None})
    nested = content["metrics"] if isinstance(content.get("metrics"), dict) else {}
    own = {name: value for name, value in (content | nested).items() if name not in scores or name == "distance"}
    scores["metrics"] = {name: _number(value) for name, value in own.items() if isinstance(value, int | float)}
    try:
        scores["curve"] = [[int(steps), _number(value)] for steps, value in content.get("curve") or ()]
    except (TypeError, ValueError, OverflowError):
        raise NoScore('the "curve" in its score.json must be a list of [steps, score] pairs.') from None
    return scores


def _cell(row: dict[str, str], names: tuple[str, ...]) -> str | None:
    return next((row[name] for name in names if row.get(name)), None)


def _from_progress(path: Path) -> dict[str, Any]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        # A row with cells missing was cut short. One without a score, such as an evaluation's, is not ours.
        rows = [row for row in csv.DictReader(file) if None not in row.values() and _cell(row, _SCORE)]
    if not rows:
        return {}
    score = _number(_cell(rows[-1], _SCORE))
    if score is None:
        raise NoScore(f"the last score in its progress.csv is {_cell(rows[-1], _SCORE)!r}.")
    points = [(_number(_cell(row, _STEPS)), _number(_cell(row, _SCORE))) for row in rows]
    curve = [[int(steps), value] for steps, value in points if steps is not None]
    length = _number(_cell(rows[-1], _LENGTH))
    return {"eprewmean": score, "eplenmean": length, "curve": curve, "steps": curve[-1][0] if curve else None}


def _from_monitors(files: list[Path]) -> dict[str, Any]:
    training = [file for file in files if not _EVALUATION.search(f"{file.parent.name}/{file.name}".lower())]
    if not training:
        raise NoScore("its only Monitor files are an evaluation's. Wrap the training env in a Monitor too.")
    # One folder for each env, as in rank0/ and rank1/, is still one training.
    if len(folders := {re.sub(r"\d+", "", str(file.parent)): file.parent.name for file in training}) > 1:
        raise NoScore(f"its Monitor files lie in several folders ({', '.join(folders.values())}). Write a score.json.")
    episodes = sorted((episode for file in training for episode in _episodes_in(file)), key=lambda e: e[0])
    if not episodes:
        raise NoScore("its Monitor files hold no finished episode. Train it for longer.")
    _, scores, lengths = zip(*episodes, strict=True)
    curve: list[list[Any]] = []
    for count, steps in enumerate(accumulate(map(int, lengths)), 1):
        if count == len(episodes) or steps >= (curve[-1][0] if curve else 0) + _CURVE_STEPS:
            curve.append([steps, fmean(scores[max(0, count - _WINDOW) : count])])
    return {
        "eprewmean": fmean(scores[-_WINDOW:]),
        "eplenmean": fmean(lengths[-_WINDOW:]),
        "recent_return": fmean(scores[-_RECENT:]),
        "episodes": len(episodes),
        "steps": steps,
        "curve": curve,
    }


def _episodes_in(path: Path) -> list[tuple[float, float, float]]:
    """Each one's end time, return and length."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    try:
        start = float(json.loads(lines[0][1:])["t_start"]) if lines and lines[0].startswith("#") else 0.0
        rows = [row for row in csv.DictReader(x for x in lines if not x.startswith("#")) if None not in row.values()]
        episodes = [(start + float(row["t"]), float(row["r"]), float(row["l"])) for row in rows if row["r"] != "r"]
    except (ValueError, KeyError, TypeError):
        raise NoScore(f"{path.name} is not a Monitor file with the columns r, l and t.") from None
    if not all(math.isfinite(value) for episode in episodes for value in episode):
        raise NoScore(f"{path.name} holds a return that is NaN or infinite.")
    return episodes
