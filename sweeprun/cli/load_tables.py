"""What `eval --loads` and `eval --stress` print."""

import shlex
from typing import Any

from sweeprun.cli.terminal import stdout
from sweeprun.results import Results
from sweeprun.results.loads import conclusions
from sweeprun.results.ranking import rank
from sweeprun.results.stress import StressTest, change_text
from sweeprun.values import plural, score_text

_JOINT_COLUMNS = {"peak_torque": "peak", "p99_torque": "99%", "rms_torque": "RMS", "torque_limit": "limit"}
_JOINT_COLUMNS |= {
    "continuous_torque": "continuous",
    "peak_speed": "rad/s",
    "peak_power": "peak W",
    "mean_power": "mean W",
}


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _joint_row(joint: dict[str, Any]) -> list[str]:
    motion = f"{joint['range_used']:.2f}" + (f" of {joint['range']:.2f}" if joint["range"] else "")
    return [joint["name"], *(_figure(joint[name]) for name in _JOINT_COLUMNS), f"{joint['saturation']:.0%}", motion]


def print_loads(records: Results) -> None:
    """Of each robot's best seed."""
    for row in (row for ranking in rank(records, records.criterion) for row in ranking.rows):
        record = row.shown
        if not record.loads:
            stdout.line(f"{record.name} has no loads: {record.reason or 'they are measured only on built-in tasks.'}")
            continue
        worst = f", at worst over {plural(record.loads['episodes'], 'episode')}"
        stdout.line(f"{record.name}, seed {record.seed}{worst}. Torques are in N m, and ranges in radians.", "bold")
        header = ["joint", *_JOINT_COLUMNS.values(), "at limit", "range used"]
        stdout.table(header, [*map(_joint_row, record.loads["joints"])], left={"joint"})
        if feet := record.loads["feet"]:
            stdout.line()
            rows = [[foot["name"], _figure(foot["peak_force"]), f"{foot['ground_share']:.0%}"] for foot in feet]
            stdout.table(["foot", "peak N", "on the ground"], rows, left={"foot"})
        for line in ("", *conclusions(record.loads), ""):
            stdout.line(line)


def print_stress(records: Results, folder: str) -> None:
    test = StressTest(records)
    rows = [["as trained", *(score_text(score) or "null" for score in test.usual.values())]]
    for kind, step, value in test.changes:
        marks = {name: "*" if test.halved_at(kind, name) == value else " " for name in test.usual}
        scores = ((score_text(own[step]) or "null") + marks[name] for name, own in test.scores[kind].items())
        rows.append([change_text(kind, value), *scores])
    stdout.line(f"{records.rank_by} under each change", "bold")
    stdout.table(["change", *test.usual], rows, left={"change"})
    stdout.line("* is where it first falls to half its score, or to twice its cost. null is a run that may not win.")
    stdout.line(test.verdict(), "bold")
    halved = {kind: at for kind in test.ladders if (at := test.halved_at(kind, test.winner))}
    kind = next(iter(test.upsets() or halved or test.ladders))
    ends = sorted({test.ladders[kind][0], halved.get(kind, test.ladders[kind][-1])})
    change = f"{kind}={':'.join(f'{end:g}' for end in ends)}"
    command = f"sweeprun continue {shlex.quote(folder)} --top {len(test.usual)} --env-kwarg {change}"
    stdout.line("This tests the policies as they were trained, and one that is trained for a change may cope with it:")
    stdout.line(f"  {command}")
