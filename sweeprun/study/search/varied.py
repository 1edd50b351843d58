"""The bodies of `sweeprun search`: one for each point of a space of parameters."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import OF_TRAINING, RECORD_NAMES
from sweeprun.robot.source import Robot
from sweeprun.settings import Settings
from sweeprun.store.trials import SearchRecord, Trial
from sweeprun.study.search import choices
from sweeprun.study.search.bodies import CHILD_SHARE, Bodies, Sampler
from sweeprun.study.search.climbing import Climber
from sweeprun.study.search.space import Range, read_start, require_a_small_grid
from sweeprun.values import parse_choice

SAMPLERS = ("tpe", "climb", "cmaes", "random", "grid")
_MANY_RANGES = 10  # at which TPE is close to guessing
_FEWEST_VALUES = 25  # of a range of whole numbers, or a small step would not change it


def require_extra(*names: str) -> None:
    if missing := [name for name in names if not find_spec(name)]:
        raise UsageError(f"this needs sweeprun's search extra: pip install {' '.join(missing)}")


class Varied(Bodies):
    keywords = ("template", "vary", "start", "sampler")

    def __init__(self, given: Mapping[str, Any], settings: Settings, criteria: Sequence[Criterion]) -> None:
        require_extra("optuna", "cmaes", "jinja2")
        from sweeprun.study.search.maker import Maker

        if "template" not in given:
            raise UsageError("a search needs a robot's file, or a template: an MJCF file with {{ names }} in it.")
        super().__init__(given, settings, criteria)
        self.maker = Maker(given["template"], given.get("vary"), settings.motors, settings.reading)
        self.names = self._space = space = self.maker.space
        start = read_start(given.get("start"), space, self.maker.unchanged())
        self.starts = [start] if start else []
        self._ranges = {name: each for name, each in space.items() if isinstance(each, Range)}
        self.method = self._choose_sampler(given.get("sampler"))
        if self.method == "climb":
            self.trials, self.usual_trials, self.trial_share = 20, 20, 8 * CHILD_SHARE
        ranges = {name: str(dimension) for name, dimension in space.items()}
        self.terms = {"--vary": ranges, "--start": start, "--sampler": self.method}
        if self.method == "grid":
            require_a_small_grid(space)
        if self.method == "cmaes" and criteria[1:]:
            raise UsageError("CMA-ES takes one fitness. For a Pareto front, use --sampler tpe.")
        for name in {name for each in criteria for name in each.fitness.names} & space.keys() & RECORD_NAMES:
            raise UsageError(
                f"in --rank-by, {name} is also a number of the record. For the parameter, write tags.{name}."
            )

    def _choose_sampler(self, given: Any) -> str:
        (first, *second), ranges = (each.fitness for each in self._criteria), self._ranges.values()
        is_fine = all(not each.is_whole or each.high - each.low >= _FEWEST_VALUES - 1 for each in ranges)
        needs = {
            f"ranges alone, each of {_FEWEST_VALUES} values or more": self._ranges == self._space and is_fine,
            "one fitness": not second,
            "a --rank-by that one episode can tell": bool(first.names) and not {*first.names} & OF_TRAINING,
            "sweeprun's own trainer, and no --command": self._settings.trainer.is_ours,
        }
        if not given:  # it keeps few cores busy, and has no use for a long night
            may_climb = all(needs.values()) and self._settings.task.is_built_in and "deadline" not in self._given
            return "climb" if may_climb and len(ranges) >= _MANY_RANGES else "tpe"
        method = parse_choice("sampler", str(given).replace("-", ""), SAMPLERS)
        for need in (need for need, is_met in needs.items() if method == "climb" and not is_met):
            raise UsageError(f"--sampler climb needs {need}. Use --sampler tpe.")
        return method

    def new_sampler(self, record: SearchRecord, slots: int) -> Sampler:
        if self.method == "climb":
            return Climber(self._ranges, self._settings.seed, record.trials)
        from sweeprun.study.search.optimiser import Optimiser

        return Optimiser(self.method, self._space, len(self._criteria), self._settings.seed, record.trials)

    def most_at_once(self, trials: int) -> int:
        return choices.most_at_once(trials) if self.method not in ("random", "grid") else trials

    def pilot(self) -> Robot:
        if self.starts:
            return self.maker(self.starts[0])
        return self.maker({name: each.grid()[len(each.grid()) // 2] for name, each in self._space.items()})

    def make(self, trial: Trial, folder: Path) -> Robot:
        return self.maker(trial.parameters)

    def keep(self, trial: Trial, robot: Robot, folder: Path) -> None:
        self.maker.keep_assets_in(folder, robot)

    def keep_in(self, folder: Path) -> dict[str, Any] | None:
        keywords = {name: value for name, value in self._given.items() if name in self.keywords}
        if callable(keywords["template"]):
            return None
        if not self.maker.template:
            keywords |= dict.fromkeys(self._settings.reading.overrides)  # this copy has been read that way already
        # A tuple is a range and a list is choices, but JSON has only lists.
        vary = {k: ":".join(map(str, v)) if isinstance(v, tuple) else v for k, v in keywords["vary"].items()}
        return {**keywords, "template": self.maker.keep_in(folder), "vary": vary, "sampler": self.method}

    def most_promising(self, best_first: Sequence[Trial]) -> Sequence[int]:
        space = self._space
        points = [[x for name, each in space.items() for x in each.coordinates(t.parameters[name])] for t in best_first]
        return choices.by_score_and_neighbours(points, [(trial.values or [0])[0] for trial in best_first])

    def findings(self, record: SearchRecord, winner: Trial) -> dict[str, Any]:
        from sweeprun.study.search.importance import importances  # scipy is slow to import

        space, ranges = self._space, self._ranges
        inside = {name: at for name, at in winner.parameters.items() if name in ranges and ranges[name].holds(at)}
        edges = {name: edge for name, at in inside.items() if (edge := ranges[name].edge(at))}
        if self.method == "climb":  # its policy improves meanwhile, and that would be put down to the parameters
            shares, lines = None, ["A climb does not measure which parameters mattered. --sampler tpe does."]
            if winner.is_a_start:
                lines.append("It also looks only near its start. --sampler tpe tries the whole of each range.")
        elif shares := importances(record.trials, space):
            which = f" for {self._criteria[0].text}" * (len(self._criteria) > 1)
            lines = [f"What mattered{which}: {', '.join(f'{name} {share:.0%}' for name, share in shares.items())}."]
        else:
            unknown = "The trials do not" if shares is None else "Too few trials have a score to"
            lines = [f"{unknown} tell which parameters mattered."]
        for name, edge in edges.items():
            lines.append(f"{name} is at the {edge} end of {space[name]}. A wider range may hold a better body.")
        return {"importances": shares or {}, "at_edge": edges, "lines": lines}
