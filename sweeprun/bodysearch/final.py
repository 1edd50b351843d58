"""The end of a search. The best of many noisy trials is partly lucky, so the top few are trained on fresh seeds."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import asdict
from typing import Any

from sweeprun.bodysearch.importance import importances
from sweeprun.bodysearch.request import SearchRequest
from sweeprun.bodysearch.trials import START, Trials, scores_of
from sweeprun.errors import SweeprunError
from sweeprun.results import Result
from sweeprun.results.grouping import unless_dropped
from sweeprun.results.ranking import rank
from sweeprun.results.verdict import interval_text, verdict_of
from sweeprun.store.trials import Trial
from sweeprun.sweep.planning.plan import PlannedRun
from sweeprun.sweep.selection.search_rules import FINALISTS, after_a_retest, contenders, undominated
from sweeprun.values import listed, score_text

Queued = list[tuple[PlannedRun, Future[Result]]]


class SearchFinal:
    def __init__(self, request: SearchRequest, trials: Trials) -> None:
        self._request, self._trials, self._by = request, trials, request.criteria[0].text
        self.own_runs = {number: list(roster.items) for number, roster in trials.rosters.items()}  # before any retest
        self.seeds = 0  # of each finalist

    def _queue(self, trial: Trial, place: int, *, is_final: bool) -> Queued:
        """One more seed."""
        settings, roster, own = self._request.settings, self._trials.rosters[trial.number], self.own_runs[trial.number]
        firsts = [item for item in own if item.entry.seed == own[0].entry.seed]
        items = [new for first in firsts for new in roster.add_seeds(first, [settings.seed + settings.seeds + place])]
        if is_final:
            roster.mark_fresh(items, self._by)
        return [*zip(items, roster.train(items), strict=True)]

    def _records(self, trials: Sequence[Trial], queued: Sequence[Queued]) -> list[list[Result]]:
        pairs = zip(trials, queued, strict=True)
        return [self._trials.rosters[trial.number].wait([future for _, future in own]) for trial, own in pairs]

    def _train_the_final(self, finalists: Sequence[Trial]) -> list[list[Result]]:
        """Under a deadline, all get one more seed whenever cores come free, for as long as there is time."""
        clock, queued, has_waited = self._trials.clock, [Queued() for _ in finalists], False
        slowest = max(trial.core_seconds / len(self.own_runs[trial.number]) for trial in finalists)
        while self.seeds < clock.most_final_seeds and not self._trials.launcher.halted:
            busy = [future for own in queued for item, future in own if not (item.finished or future.done())]
            waves = max(1, (len(busy) + sum(map(len, queued)) / max(1, self.seeds) + 1) / clock.slots)
            # Time was set aside for the seeds that were asked for, and for all that can start at once.
            is_provided_for = not self.seeds or (waves == 1 and not has_waited)
            if not is_provided_for and len(busy) >= clock.slots:
                self._trials.ahead.close()
                wait(busy, return_when=FIRST_COMPLETED)
                has_waited = True
            elif is_provided_for or clock.has_time_for(waves * slowest):
                places = range(self.seeds + 1, max(self.seeds + 1, self._request.final_seeds) + 1)
                for trial, own in zip(finalists, queued, strict=True):
                    own += [run for place in places for run in self._queue(trial, place, is_final=True)]
                self.seeds = places[-1]
            else:
                break
        self._trials.ahead.close()
        records, dropped = self._records(finalists, queued), self._trials.launcher.out.dropped_names()
        return [[unless_dropped(record, dropped) for record in own] for own in records]

    def _leave_behind(self, trials: Sequence[Trial], stage: int) -> None:
        for trial in trials:
            roster = self._trials.rosters[trial.number]
            roster.mark_left(roster.items, self._by, stage)

    def _finalists(self) -> list[Trial]:
        record, running = self._trials.record, self._trials.in_the_running
        best = [trial for trial in running if trial.name != START]
        kept = [best[index] for index in contenders([trial.values or () for trial in best], len(record.counted))]
        if len(self._request.criteria) == 1 and self._trials.clock.final_takes_all:
            kept = self._trials.many_contenders()
        # An earlier final's winner must be beaten there, and not by a trial's lucky seed.
        start = [trial for trial in running if trial.name in (START, *record.winners[-1:])]
        kept = [trial for trial in kept if trial not in start]
        chosen = {trial.number for trial in kept + start}
        self._leave_behind([trial for trial in record.counted if trial.number not in chosen], 1)
        if len(self._request.criteria) == 1 and len(kept) > FINALISTS and not self._trials.clock.final_takes_all:
            queued = [self._queue(trial, 0, is_final=False) for trial in kept]
            again = [scores_of(records, self._request) for records in self._records(kept, queued)]
            order = [kept[index] for index in after_a_retest([trial.values or () for trial in kept], again)]
            kept = order[:FINALISTS]
            self._leave_behind(order[FINALISTS:], 2)
        return kept + start

    def run(self) -> tuple[Trial, dict[str, Any]]:
        request, finalists = self._request, self._finalists()
        if not finalists:
            raise SweeprunError("no trial has a score, so there is no best body. `sweeprun results` gives the reasons.")
        names = {trial.name: trial for trial in finalists}
        self._trials.launcher.announce(f"The final, on fresh seeds: {listed(list(map(str, names)), 9)}.")
        retested = self._train_the_final(finalists)
        ranking = rank([record for records in retested for record in records], request.criteria[0])[0]
        verdict = verdict_of(ranking)
        if ranking.leader is None:
            raise SweeprunError(f"no finalist held up on fresh seeds. {verdict}")
        winner, start = names[ranking.leader.name], next((row for row in ranking.contenders if row.name == START), None)
        ours = ranking.leader.seeds
        fresh = [(t, scores) for t, own in zip(finalists, retested, strict=True) if (scores := scores_of(own, request))]
        front = [fresh[index] for index in undominated([scores for _, scores in fresh])] if request.criteria[1:] else []
        edges = {
            name: request.space[name].edge(v) for name, v in winner.parameters.items() if request.space[name].holds(v)
        }
        shares = importances(self._trials.record.trials, request.space)
        conclusion = {
            "verdict": asdict(verdict),
            "parameters": winner.parameters,
            "gain": start and ours.lead_over(start.seeds)[0],
            "gain_interval": start and ours.lead_interval(start.seeds),
            "importances": shares or {},
            "at_edge": {name: edge for name, edge in edges.items() if edge},
            "front": [{"name": t.name, "parameters": t.parameters, "values": scores} for t, scores in front],
        }
        return winner, {**conclusion, "lines": _lines(conclusion, winner, names, request, unclear=shares is None)}


def _lines(
    conclusion: dict[str, Any], winner: Trial, names: dict[Any, Trial], request: SearchRequest, *, unclear: bool
) -> list[str]:
    lines = [conclusion["verdict"]["text"], f"The parameters of {winner.name}: {winner.words}"]
    if winner.name == START:
        lines.append("No trial beat the starting body.")
    elif conclusion["gain"] is not None:
        within = f" ({interval_text(interval)})" if (interval := conclusion["gain_interval"]) else ""
        lines.append(f"Its gain over the starting body: {score_text(conclusion['gain'])}{within}.")
    shares = ", ".join(f"{name} {share:.0%}" for name, share in conclusion["importances"].items())
    unknown = "The trials do not" if unclear else "Too few trials have a score to"
    which = f" for {request.criteria[0].text}" * (len(request.criteria) > 1)
    lines.append(f"What mattered{which}: {shares}." if shares else f"{unknown} tell which parameters mattered.")
    for name, edge in conclusion["at_edge"].items():
        lines.append(f"{name} is at the {edge} end of {request.space[name]}. A wider range may hold a better body.")
    if conclusion["front"]:
        lines.append(f"The Pareto front of {' and '.join(each.text for each in request.criteria)}, on fresh seeds:")
    for point in conclusion["front"]:
        lines.append(f"  {point['name']} ({names[point['name']].words}): {', '.join(map(score_text, point['values']))}")
    return lines
