"""`continue`: a folder's studies are opened again, to finish them, or with more steps, seeds or robots."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count, islice
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.criterion import criterion_of_folder
from sweeprun.results.grouping import withdrawn_as
from sweeprun.results.ranking import Row, leaders, rank
from sweeprun.results.record import cleaned_advice
from sweeprun.results.view import FolderView, currency
from sweeprun.robot.reading import READING_NAMES
from sweeprun.robot.source import Robot
from sweeprun.settings import Options
from sweeprun.settings.keywords import MOST_SEEDS_BY_A_DEADLINE, NO_CEILING
from sweeprun.settings.readers import parse_total
from sweeprun.store.atomic import digest_of
from sweeprun.store.launch import live_launches
from sweeprun.store.manifest import Entry, Manifest, newest_entries
from sweeprun.store.terms import Size, StoredSetup, Terms
from sweeprun.study import wall_clock
from sweeprun.study.errands import Errand, resized
from sweeprun.study.planning.naming import Namer
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Cells
from sweeprun.study.planning.stored import StoredRuns
from sweeprun.study.rules.rounds import FEWEST_IN_A_RACE
from sweeprun.study.search.conclusion import check_best, follow_the_leader
from sweeprun.study.search.running import Search, reopened_search
from sweeprun.values import parse_count, to_strict_json

_UNFINISHED = ("pending", "interrupted", "failed", "timeout")
_GENTLY = {"starts": 1, "log_std_init": -1.0}  # for a policy that has learned its gait already


class Wish(NamedTuple):
    """What the leaders are to get."""

    top: int | None = None
    steps: str | None = None  # +N more, or N in all
    seeds: int | None = None
    env_kwargs: Mapping[str, Any] | None = None
    trials: str | None = None  # for a search

    @classmethod
    def read(cls, top: Any, steps: Any, seeds: Any, env_kwargs: Mapping[str, Any] | None, trials: Any) -> "Wish":
        top, seeds = (None if n is None else parse_count(flag, n) for flag, n in (("--top", top), ("--seeds", seeds)))
        return cls(top, steps and str(steps).strip(), seeds, env_kwargs, trials and str(trials))

    @property
    def stored(self) -> dict[str, Any]:
        return dict(to_strict_json("--env-kwarg", self._asdict()))

    @property
    def is_given(self) -> bool:
        return bool(self.steps or self.seeds or self.env_kwargs)


class Continuation:
    def __init__(self, view: FolderView, machine: Mapping[str, Any]) -> None:
        """`machine` has the options that say where to train, a new deadline, and how added robots are read."""
        self._view = view
        self._machine: dict[str, Any] = {**machine, "out": str(view.out.path)}
        self._reading = {name: self._machine.pop(name) for name in READING_NAMES if name in machine}
        self._deadline = Options(**self._machine).deadline
        self._look()

    def _look(self) -> None:
        self._records, self._stored = self._view.read(), StoredRuns(Options(**self._machine))
        self._by_run = {(record.name, record.run_id): record for record in self._records}
        manifests = self._stored.manifests
        self._newest = {entry.key: manifest.launch_id for manifest in manifests for entry in manifest.entries}
        self._is_current = currency(newest_entries(manifests))
        # A search proposes its trials again by itself.
        self._launches = [each for each in manifests if each.terms.rule != "search"]

    def errands(self, added: Sequence[Robot], wish: Wish) -> Iterator[Errand | Search]:
        """Each must have been run before the next is asked for."""
        out, is_for_leaders = self._view.out, wish.is_given or wish.top
        if self._reading and not added:
            raise UsageError(f"--{min(self._reading)} says how a new robot's file is read. Give that after --add.")
        if added and wish.is_given:
            raise UsageError("--add enters robots as the others were trained. Give them more in a second command.")
        if wish.trials and (added or is_for_leaders):
            raise UsageError("--trials extends a search as it was. Give its leaders more in a second command.")
        if wish.top and not (wish.is_given or "deadline" in self._machine):
            raise UsageError("--top says who gets more. Add --steps, --seeds, --env-kwarg or --deadline.")
        if out.search.exists():
            check_best(out)
        if added:
            yield from self._with_added([robot.read_with(self._reading) for robot in added])
        elif (last := self._launches[-1:]) and not last[0].has_ended and last[0].terms.wish == wish.stored:
            # The same command again finishes it. Its leaders may be others by now, and some have had their +N.
            yield self._to_its_end(last[0])
        elif is_for_leaders:
            if not (rows := [row for each in self._ranked() for row in each[: wish.top]]):
                raise UsageError("no robot here has a score yet. `sweeprun continue` alone finishes their runs.")
            yield self._with_more(rows, wish)
        else:
            if live_launches(out):
                raise UsageError(f"a sweep is running in {out.path} already. `sweeprun status` shows it.")
            if search := reopened_search(out, wish.trials, self._machine):
                yield search
                self._look()
            if not self._records:
                raise UsageError("no run has been asked for here, so there is nothing to go on with.")
            yield from self._unfinished()
        follow_the_leader(out)

    def _ranked(self) -> list[list[Row]]:
        return [[row for row in each.rows if row.rank] for each in rank(self._records, self._records.criterion)]

    def _reopened(self, manifest: Manifest, entries: Sequence[Entry], size: Size | None, **changes: Any) -> Errand:
        terms, criterion = replace(manifest.terms, most=None, **changes), criterion_of_folder([manifest])
        if not criterion.fitness.names and terms.rule in ("race", "halving"):
            raise UsageError(f"it was ranked by {criterion.text}, a Python function. Run that script again instead.")
        is_named = manifest.header and manifest.header.ranked_by.is_given and criterion.fitness.names
        keywords = dict(self._machine)
        keywords.update(deadline=terms.deadline and datetime.fromtimestamp(terms.deadline))
        keywords.update(rank_by=criterion.fitness if is_named else None, allow=criterion.allow, halving=terms.halving)
        options = Options(**keywords, group_by=criterion.group_by, skip_flagged=terms.skip_flagged)
        runs = [self._stored.run(entry) for entry in entries if self._is_current(entry)]
        if terms.rule == "race" or terms.deadline:
            runs = [run for run in runs if run.place == 0]
        return Errand(options, terms, list(resized(runs, size)) if size else runs)

    def _unfinished(self) -> Iterator[Errand]:
        """Each launch that has runs to train or a decision to make, oldest first. One errand may finish several."""
        for place in range(len(self._launches)):
            manifest = self._launches[place]
            terms, newest = manifest.terms, [e for e in manifest.entries if self._newest[e.key] == manifest.launch_id]
            records = ((entry, self._by_run.get((entry.name, entry.current_run_id))) for entry in newest)
            left = [e for e, record in records if record and record.status in _UNFINISHED and not withdrawn_as(record)]
            is_taken_over = not any(entry.seed == manifest.entries[0].seed for entry in newest)
            decides = (terms.rule != "all" or terms.most or self._deadline) and not is_taken_over
            if decides and (left or (not manifest.has_ended and (terms.rule == "race" or terms.most))):
                yield self._to_its_end(manifest)
            elif left:
                yield self._reopened(manifest, left, None, rule="all", halving=None, deadline=None, cells=())
            else:
                continue
            self._look()
        for manifest in self._launches:
            yield from self._catching_up(manifest.terms, manifest.entries)

    def _to_its_end(self, manifest: Manifest) -> Errand:
        terms, deadline = manifest.terms, self._deadline
        if manifest.is_between_stages and (terms.deadline or 0) > wall_clock.now():
            deadline = deadline or terms.deadline
        if deadline:
            return self._reopened(manifest, _last_stage(manifest), terms.most, deadline=deadline)
        return self._again(manifest, _last_stage(manifest), deadline=None)

    def _again(self, manifest: Manifest, entries: Sequence[Entry], **changes: Any) -> Errand:
        """A deadline's stage is repeated at its own size."""
        if not manifest.terms.most:
            return self._reopened(manifest, entries, None, **changes)
        last = manifest.entries[-1]
        seeds = manifest.choice.seeds if manifest.choice else last.setup.spelt_out["seeds"]
        is_a_race = manifest.terms.rule == "race" and (not manifest.choice or any(entry.race for entry in entries))
        size = Size(last.setup.spelt_out["steps"], max(seeds, FEWEST_IN_A_RACE * is_a_race))
        errand = self._reopened(manifest, entries, size, rule="race" if is_a_race else "all", **changes)
        cells = tuple(cell.but(**size._asdict()) for cell in self._stored.cells(manifest.terms.cells))
        return errand._replace(terms=replace(errand.terms, cells=cells))

    def _with_added(self, added: Sequence[Robot]) -> Iterator[Errand]:
        """The last race, or else launch, again with these too."""
        launches = [each for each in reversed(self._launches) if each.entries and each.terms.cells]
        if not (manifest := max(launches, key=lambda each: each.terms.rule == "race", default=None)):
            raise UsageError("--add enters robots in a launch or a race, and this folder has none.")
        new = tuple(map(Namer(self._view.out.path, newest_entries(self._stored.manifests)).identify, added))
        entries = [entry for entry in _last_stage(manifest) if entry.identity not in new and self._is_current(entry)]
        winners = tuple(row.name for row in leaders(self._records, self._records.criterion))
        errand = self._again(manifest, entries, finalists=winners, deadline=self._deadline)
        cells = _usual_cells(errand.terms.cells, entries)
        keys, tasks = {cell.key for cell in cells}, {cell.task for cell in cells}
        rivals = {entry.name for entry in entries if entry.setup.key in keys}
        lengths, seeds = _what_all_have_had([r for r in self._records if r.name in rivals and r.task in tasks])
        terms = replace(errand.terms, cells=cells, newcomers=new, lengths=(), seeds=0)
        if not self._deadline:
            terms = replace(terms, lengths=lengths, seeds=seeds if terms.rule == "all" else 0)
        yield errand._replace(terms=terms, robots=added, cells=Cells.like(self._stored.cells(cells)))
        self._look()
        yield from self._catching_up(terms, self._launches[-1].entries)

    def _catching_up(self, terms: Terms, entries: Sequence[Entry]) -> Iterator[Errand]:
        """Newcomers get the further steps and seeds that all the others had when they came."""
        own = [entry for entry in entries if entry.identity in terms.newcomers and self._is_current(entry)]
        names, tasks = {entry.name for entry in own}, {entry.setup.task for entry in own}
        longer = [steps for steps in terms.lengths if steps > max((e.planned_steps for e in own), default=NO_CEILING)]
        for steps, seeds in [*((steps, 0) for steps in longer), (0, terms.seeds)] if own else ():
            rows = [
                row for each in self._ranked() for row in each if row.name in names and row.records[0].task in tasks
            ]
            if rows := [row for row in rows if _length(row) < steps or len(_seeds_of(row)) < seeds]:
                yield self._with_more(rows, Wish(steps=str(steps) if steps else None, seeds=seeds))
                self._look()

    def _with_more(self, rows: Sequence[Row], wish: Wish) -> Errand:
        """More steps or seeds, or other conditions. Each seed goes on from its own policy, and a new one catches up."""
        criterion, deadline = self._records.criterion, self._deadline
        tasks = [{record.combined and record.combined["task"]: record for record in row.records} for row in rows]
        firsts = [(self._stored.run_of(r), row) for row, own in zip(rows, tasks, strict=True) for r in own.values()]
        if wish.steps and not any(run.settings["steps"] for run, _ in firsts):
            raise UsageError("--steps does nothing for a command without {steps}. Give --seeds instead.")
        had = Size(max(run.planned_steps for run, _ in firsts), min(len(_seeds_of(row)) for row in rows))
        terms, runs = Terms(deadline=deadline, had=had, wish=wish.stored), list[Run]()
        if deadline:  # which gives all the same
            steps = parse_total("--steps", wish.steps, had.steps) if wish.steps else NO_CEILING
            wish = wish._replace(steps=str(steps), seeds=wish.seeds or MOST_SEEDS_BY_A_DEADLINE)
        for first, row in firsts:
            seeds = _seeds_of(row, wish.seeds)
            runs += map(_going_on(first, wish, seeds).with_seed, seeds[:1] if deadline else seeds)
        return Errand(Options(**self._machine, allow=criterion.allow, group_by=criterion.group_by), terms, runs)


def _last_stage(manifest: Manifest) -> list[Entry]:
    """Of a deadline's stages, the last that it began. Any other launch has only one."""
    if not manifest.terms.most:
        return manifest.entries
    return [entry for entry in manifest.entries if entry.planned_steps == manifest.entries[-1].planned_steps]


def _usual_cells(cells: tuple[StoredSetup, ...], entries: Sequence[Entry]) -> tuple[StoredSetup, ...]:
    """The study's own, unless every robot had other settings. Then those that most had."""
    if not entries or {cell.key for cell in cells} & {entry.setup.key for entry in entries}:
        return cells
    robots = defaultdict[str, dict[str, StoredSetup]](dict)
    for entry in entries:
        robots[entry.identity].setdefault(entry.setup.key, entry.setup)
    kinds = Counter(tuple(own) for own in robots.values())
    return tuple(max(robots.values(), key=lambda own: kinds[tuple(own)]).values())


def _length(row: Row) -> int:
    return max(record.planned_steps or 0 for record in row.records)


def _what_all_have_had(records: Sequence[Result]) -> tuple[tuple[int, ...], int]:
    """The lengths at which each of these robots has been trained, and the fewest seeds."""
    lengths, seeds = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
    for record in (record for record in records if not withdrawn_as(record) and record.status != "invalid"):
        lengths[record.name].add(record.planned_steps or 0)
        seeds[record.name].add(record.seed)
    common = set.intersection(*lengths.values()) if lengths else set()
    return tuple(sorted(common)), min(map(len, seeds.values()), default=0)


def _seeds_of(row: Row, wanted: int | None = None) -> list[int]:
    """Those that it has, and then the lowest that it lacks."""
    own = sorted({record.seed for record in row.records})
    lacking = (seed for seed in count(own[0]) if seed not in own)
    return sorted([*own, *islice(lacking, wanted)][:wanted]) if wanted else own


def _going_on(run: Run, wish: Wish, seeds: Sequence[int]) -> Run:
    """Under other conditions it gets by default as many steps again."""
    name, had, settings = run.name, run.planned_steps, run.setup.settings
    changes = {"seed": seeds[0], "seeds": len(seeds), "env_kwargs": wish.env_kwargs or {}}
    setup = run.setup.but(**changes)
    is_changed = setup.settings.env_kwargs != settings.env_kwargs
    total = parse_total("--steps", wish.steps, had) if wish.steps else 2 * had if is_changed else had
    if settings.trainer.rounded(total) == had and not is_changed:
        return run.under(setup if total != NO_CEILING else setup.but(steps=total))
    if total <= had:
        raise UsageError(f"{name} has had {had:,} steps already. For more, write --steps +{wish.steps}.")
    if not settings.trainer.is_ours or not (is_changed or settings.hyper.depends_on_steps):
        return run.under(setup.but(steps=total), change=wish.steps)
    if run.finished and run.finished.cleaned:
        raise UsageError(f"{name} has no policy to go on from: {cleaned_advice(run.folder.path)}.")
    rate = settings.hyper.learning_rate / (1 if settings.steps_before or settings.hyper.cooling else 2)
    setup = setup.going_on(name, had, steps=total, ppo={**_GENTLY, "learning_rate": rate})
    longer = run.under(setup, run, change=(wish.steps, wish.env_kwargs))
    if longer.combined and wish.env_kwargs:
        longer.combined["set"] = digest_of([longer.combined["set"], repr(wish.env_kwargs)])[:6]
    return longer
