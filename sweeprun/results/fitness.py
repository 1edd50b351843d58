"""A run's fitness: the one number by which it is ranked."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from sweeprun.errors import UsageError, unknown_name
from sweeprun.results.expression import Expression, NoValue, as_finite
from sweeprun.results.record import SCORED, Result
from sweeprun.store.findings import BODY_METRICS, GAIT_METRICS, LOAD_METRICS
from sweeprun.task.registry import BUILT_IN, find_task

# Their meaning changes with the task's reward.
PAY = ("eprewmean", "recent_return", "eval_mean", "eval_std", "zero_action_return")
# No one episode can stand for these.
OF_TRAINING = {"eval_std", "zero_action_return", "eplenmean", "episodes", "unstable_steps", "control_step", "steps"}
OF_TRAINING |= {"planned_steps", "updates", "wall_s", "rollout_s", "update_s", "steps_per_s", "peak_rss_mb", "attempts"}
_NUMBERS = {*PAY, *OF_TRAINING, "distance", "seed"}
MOTION_METRICS = ("distance", "energy", "cost_of_transport", "upright", "falls", *GAIT_METRICS, *LOAD_METRICS)
# Programs have had tags such as `speed` since before there were metrics of those names.
_BEHIND_TAGS = frozenset(GAIT_METRICS + LOAD_METRICS)
RECORD_NAMES = frozenset((*_NUMBERS, *BODY_METRICS, *MOTION_METRICS)) - _BEHIND_TAGS
_OF_TASKS = {name for task in BUILT_IN for name in task.own_metrics}
_TABLES = ("metrics", "tags", "reward_parts")
UNITS = {"distance": "m", "mass": "kg", "volume": "m³", "length": "m", "energy": "J", "wall_s": "s"}
UNITS |= {"speed": "m/s", "heading_error": "degrees", "tilt": "degrees", "stride_hz": "Hz", "foot_slip": "m/s"}
UNITS |= {"peak_torque": "N m", "rms_torque": "N m", "electrical_energy": "J", "control_step": "s"}
UNITS |= {"jump_height": "m", "time_to_stand": "s", "speed_error": "m/s", "turn_error": "rad/s"}


def look_up(record: Result, name: str) -> Any:
    """A bare name is a number of the record, or else a metric, or else a tag."""
    table, dot, key = name.partition(".")
    if dot:
        return (getattr(record, table) or {}).get(key) if table in _TABLES else None
    if name in _NUMBERS:
        return getattr(record, name)
    if name in record.tags and name in _BEHIND_TAGS and record.env and find_task(record.env).is_built_in:
        return record.tags[name]
    return record.metrics[name] if name in record.metrics else record.tags.get(name)


class Vocabulary(NamedTuple):
    """The names that some runs have, or will have."""

    metrics: Collection[str] = ()
    tags: Collection[str] = ()
    # Whether the user's own code may give a number of this name. None if no such code is involved.
    may_report: Callable[[str], bool] | None = None

    @classmethod
    def of(cls, records: Iterable[Result]) -> "Vocabulary":
        metrics, tags, is_open = set[str](), set[str](), False
        for record in records:
            metrics.update(record.metrics)
            tags.update(record.tags)
            is_open = is_open or record.status in ("pending", "running")
        return cls(metrics, tags, (lambda _: False) if is_open else None)

    def require(self, expression: Expression, flag: str) -> None:
        metrics = {*BODY_METRICS, *MOTION_METRICS, *self.metrics}
        known = {*_NUMBERS, *metrics, *self.tags}
        known |= {*(f"metrics.{name}" for name in metrics), *(f"tags.{name}" for name in self.tags)}
        for name in expression.names:
            if name in known or name.startswith("reward_parts."):
                continue
            if self.may_report and (name.startswith("metrics.") or self.may_report(name)):
                continue
            error = unknown_name(f"name in {flag}", name, (each for each in known if ("." in each) == ("." in name)))
            advice = f" For a number of your own, write metrics.{name}." * bool(self.may_report and "." not in name)
            raise UsageError(f"{error}{advice}")


class Fitness:
    """Higher is better. This base gives what the launch recorded: a function cannot be stored."""

    names: tuple[str, ...] = ()
    depends_on_pay = True
    unit = ""

    def __init__(self, text: str) -> None:
        self.text = text

    def _work_out(self, record: Result) -> float:
        if record.fitness is None:
            raise NoValue(record.fitness_reason or f"no launch has given it to {self.text}")
        return record.fitness

    def judge(self, record: Result) -> tuple[float | None, str | None]:
        """The value, or else why there is none."""
        if record.status not in SCORED:
            return None, f"its status is {record.status}"
        try:
            return self._work_out(record), None
        except NoValue as why:
            return None, str(why)

    def of(self, record: Result) -> float | None:
        return self.judge(record)[0]

    def require(self, vocabulary: Vocabulary) -> None:
        """Raises UsageError for a name that no run will have."""

    def needs_evaluation(self, tags: Collection[str] = ()) -> bool:
        evaluated = {"eval_mean", "eval_std", *MOTION_METRICS, *_OF_TASKS.difference(tags)}
        names = set(self.names) - _BEHIND_TAGS.intersection(tags)
        return any(n.removeprefix("metrics.") in evaluated or n.startswith("reward_parts.") for n in names)

    def tags_read(self, record: Result) -> str:
        """Two names for one run are two rows if these differ."""
        return repr([look_up(record, name) for name in self.names if name.removeprefix("tags.") in record.tags])


class Formula(Fitness):
    def __init__(self, text: Any, flag: str = "--rank-by") -> None:
        self._expression, self._flag = Expression(flag, text), flag
        super().__init__(self._expression.text)
        self.names = self._expression.names
        self.depends_on_pay = any(name in PAY or name.startswith("reward_parts.") for name in self.names)
        self.unit = UNITS.get(self.text.removeprefix("-").removeprefix("metrics."), "")

    def _work_out(self, record: Result) -> float:
        return self._expression.evaluate(lambda name: look_up(record, name))

    def require(self, vocabulary: Vocabulary) -> None:
        vocabulary.require(self._expression, self._flag)


class Function(Fitness):
    """It is called once for each run, since it may be slow."""

    def __init__(self, function: Callable[[Result], Any]) -> None:
        super().__init__(f"{getattr(function, '__name__', type(function).__name__)}()")
        self.function = function
        self._known: dict[tuple[str, str, str], tuple[float | None, str | None]] = {}

    def judge(self, record: Result) -> tuple[float | None, str | None]:
        if record.status not in SCORED:
            return super().judge(record)
        if (key := (record.run_id, record.name, repr((record.tags, record.metrics)))) not in self._known:
            self._known[key] = super().judge(record)
        return self._known[key]

    def _work_out(self, record: Result) -> float:
        try:
            value = self.function(record)
        except (Exception, SystemExit) as error:
            raise NoValue(f"{self.text} raised {type(error).__name__}: {error}") from None
        return as_finite(value, self.text)


def as_fitness(rank_by: Any) -> Fitness:
    if isinstance(rank_by, Fitness):
        return rank_by
    return Function(rank_by) if callable(rank_by) else Formula(rank_by)
