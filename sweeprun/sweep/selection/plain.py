"""A plain launch."""

from sweeprun.sweep.selection.search import Search, SearchPolicy


class TrainAll(SearchPolicy):
    def decide(self, search: Search) -> None:
        search.train(search.items)
