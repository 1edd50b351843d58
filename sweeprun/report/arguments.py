"""A report is passed on, and the arguments of a `--command` may be secrets."""

import itertools
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Self

from sweeprun.results.record import Result
from sweeprun.store.manifest import Manifest

_PLACEHOLDER = re.compile(r"\{(?:xml|dir|steps|seed|name)\}")  # other braces may hold anything
_SCRIPT = re.compile(r"[\w./~ -]+\.(py|sh|bash|jl|js|R|rb|pl|lua)")
_GAP = "..."
_SHORTEST_SECRET = 4  # a shorter word, such as 1, is also in texts that have nothing to do with it


def _split(command: str) -> tuple[list[str], list[str]]:
    """Its program, script and placeholders, with a gap for the rest; and that rest."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    shown, hidden, has_script = list[str](), list[str](), False
    for before, word in itertools.pairwise(["", *words]):
        is_module = before == "-m" and len(shown) == 2 and "python" in shown[0]
        is_script = not has_script and (is_module or bool(_SCRIPT.fullmatch(word)))
        has_script |= is_script
        if is_script or (not shown and "=" not in word):
            shown.append(os.path.basename(word))
        elif _PLACEHOLDER.fullmatch(word) or (word == "-m" and len(shown) == 1):
            shown.append(word)
        else:
            shown += [_GAP] * (shown[-1:] != [_GAP]) + _PLACEHOLDER.findall(word)
            hidden.append(word)
    return shown, hidden


class Arguments:
    def __init__(self, commands: Iterable[str]) -> None:
        distinct = list(dict.fromkeys(commands))
        self._shown, pieces = dict[str, str](), set[str]()
        for number, command in enumerate(distinct, 1):
            shown, hidden = _split(command)
            if hidden:
                text = " ".join(shown) + f" (command {number})" * (len(distinct) > 1)
                self._shown |= dict.fromkeys((command, command.replace("'", "'\"'\"'")), text)  # as shlex quotes it
            pieces.update(piece for word in hidden for piece in re.split(r"[\s='\"]", _PLACEHOLDER.sub(" ", word)))
        self._whole = _any_of(self._shown)
        self._singly = _any_of(each for each in pieces if len(each) >= _SHORTEST_SECRET and not each.startswith("--"))

    @classmethod
    def of(cls, records: Iterable[Result], manifests: Sequence[Manifest]) -> Self:
        typed = (
            word.removeprefix("--command=")
            for manifest in manifests
            for before, word in itertools.pairwise(manifest.header.command if manifest.header else ())
            if before == "--command" or word.startswith("--command=")
        )
        return cls([*typed, *(record.settings["command"] for record in records if record.settings.get("command"))])

    def left_out(self, text: str, *, also_singly: bool) -> str:
        text = self._whole.sub(lambda match: self._shown[match[0]], text) if self._shown else text
        return self._singly.sub(_GAP, text) if also_singly else text


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")
