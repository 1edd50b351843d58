import os

import pytest

from sweeprun.cluster import transfer
from sweeprun.cluster.transfer import Change, Copy, Original


class Pair:
    def __init__(self, folder):
        self.here, self.there = folder / "here", folder / "there"
        self.here.mkdir()
        self.there.mkdir()
        self.original, self.copy = Original(self.here, ignoring={"input"}, last="outcome"), Copy(self.there)

    def write(self, name, text):
        (self.here / ".new.partial").write_text(text)
        (self.here / ".new.partial").replace(self.here / name)

    def sync(self, *, final=False):
        changes = list(self.original.changes(final=final))
        for change in changes:
            self.copy.apply(change)
        return [(change.kind, change.name) for change in changes]

    def copied(self):
        return {path.name: path.read_text() for path in self.there.iterdir()}


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "PIECE_BYTES", 4)
    monkeypatch.setattr(transfer, "_RESENT_BYTES_PER_S", float("inf"))
    return Pair(tmp_path)


def test_only_what_changed_travels(pair):
    for name in ("a", "input", ".a.partial", "not-utf8-\udcff"):
        pair.write(name, "1")
    os.mkfifo(pair.here / "pipe")
    assert sorted(pair.sync()) == [("keep", "a"), ("keep", "not-utf8-\udcff")]
    assert pair.sync() == []


def test_the_outcome_waits_for_the_end_and_comes_last(pair):
    pair.write("outcome", "1")
    assert pair.sync() == []
    pair.write("z", "1")
    assert pair.sync(final=True) == [("keep", "z"), ("keep", "outcome")]


def test_a_rotated_checkpoint_arrives_under_both_names(pair):
    pair.write("newest", "1")
    pair.sync()
    for text in "23":
        (pair.here / "newest").replace(pair.here / "previous")
        pair.write("newest", text)
        pair.sync()
    assert pair.copied() == {"previous": "2", "newest": "3"}


def test_files_that_swap_names_arrive_right(pair):
    pair.write("a", "1")
    pair.write("b", "22")
    pair.sync()
    for source, target in ("ac", "ba", "cb"):
        (pair.here / source).replace(pair.here / target)
    pair.sync()
    assert pair.copied() == {"a": "22", "b": "1"}


def test_a_file_is_removed_only_once_it_has_stayed_away(pair):
    pair.write("a", "1")
    pair.sync()
    (pair.here / "a").unlink()
    assert (pair.sync(), pair.sync(), pair.copied()) == ([], [("remove", "a")], {})


def test_a_file_written_to_on_its_way_is_not_shown_until_it_is_whole(pair):
    pair.write("a", "old old old")
    for change in pair.original.changes(final=False):
        (pair.here / "a").write_text("new new new!")
        pair.copy.apply(change)
        assert "a" not in pair.copied()
    pair.sync()
    assert pair.copied() == {"a": "new new new!"}


def test_a_file_that_keeps_changing_is_held_back_until_the_end(pair, monkeypatch):
    monkeypatch.setattr(transfer, "_RESENT_BYTES_PER_S", 1e-6)
    pair.write("a", "1")
    pair.sync()
    pair.write("a", "22")
    assert (pair.sync(), pair.sync(final=True)) == ([], [("keep", "a")])


def test_a_name_cannot_leave_the_folder(pair):
    with pytest.raises(OSError, match="outside"):
        pair.copy.apply(Change("keep", "../escaped"))
