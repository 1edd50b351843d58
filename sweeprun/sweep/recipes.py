"""All that a run takes from outside its robot and settings: the user's code, a parent's policy, versions."""

import hashlib
import os
import shutil
import zipfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.settings import PLACEHOLDER, Settings
from sweeprun.store.atomic import digest_of
from sweeprun.store.layout import RunFolder
from sweeprun.task.catalog import BUILT_IN
from sweeprun.task.probe import EnvFacts, import_paths, probe_env
from sweeprun.task.sources import changed_file, hash_file
from sweeprun.versions import CHECKS, deciding_versions

_CODE_AND_SETTINGS = (".py", ".sh", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")


@dataclass(frozen=True)
class Recipe:
    """What the runs with one set of settings have in common."""

    settings: Settings
    settings_key: str
    training_hash: str
    task_hash: str | None  # None where there are no checks
    import_paths: dict[str, Any]
    sources: dict[str, str]  # the hash of each file of the user's env or command
    parent_files: dict[str, bytes]

    def for_robot(self, digest: str, name: str) -> tuple[str, dict[str, str]]:
        """The first part of its runs' ids, and the user's files that went into it."""
        if "{name}" not in (self.settings.command or ""):
            return _short_hash(self.training_hash + digest), self.sources
        # A script that is told the name may act on it, or read a file named after it.
        own = _files_among([word.replace("{name}", name) for word in self.settings.command_words if "{name}" in word])
        return _short_hash(self.training_hash + digest + digest_of([name, own])), {**self.sources, **own}

    def check_key(self, digest: str) -> str | None:
        return self.task_hash and _short_hash(self.task_hash + digest)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class Recipes:
    def __init__(self, *, local: bool) -> None:
        self._local = local
        self._envs: dict[str, EnvFacts] = {}

    def make(self, settings: Settings) -> Recipe:
        """Raises UsageError for an env, command or parent that is not there."""
        key, versions = digest_of(settings.recorded)[:12], deciding_versions()
        if settings.command:
            words = settings.command_words
            if self._local and not PLACEHOLDER.search(words[0]) and shutil.which(words[0]) is None:
                raise UsageError(f"--command starts with {words[0]!r}, which is no program here. No shell is involved.")
            named = _files_among(words)
            return Recipe(settings, key, digest_of([words, named, versions]), None, import_paths(), named, {})
        sources, parent = self._env_sources(settings), _parent_files(settings.init_from)
        task = [settings.env, settings.env_kwargs, sorted(sources.values()), versions]
        decisive = {
            **settings.recorded,
            "init_from": [hashlib.sha256(data).hexdigest() for data in parent.values()],
        }
        if settings.hyper.lr_schedule == "constant":
            del decisive["steps"]
        hashes = digest_of([task, decisive]), digest_of([task, CHECKS])
        return Recipe(settings, key, *hashes, import_paths(), sources, parent)

    def _env_sources(self, settings: Settings) -> dict[str, str]:
        if settings.env in BUILT_IN:
            return {}
        facts = self._envs.get(settings.env)
        if facts is None or changed_file(facts.sources):
            facts = self._envs[settings.env] = probe_env(settings.env)
        facts.check_kwargs(settings.env, settings.env_kwargs)
        return facts.sources


def _files_among(words: list[str]) -> dict[str, str]:
    paths = [*words, *(word.partition("=")[2] for word in words)]
    for flag, module in pairwise(words):
        if flag == "-m":
            paths += [module.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
    return {path: digest for path in paths if (digest := hash_file(path))}


def to_guard(sources: dict[str, str]) -> dict[str, str]:
    """Those that must not change under a sweep. A script may well write to other files that it is given."""
    return {os.path.abspath(path): digest for path, digest in sources.items() if path.endswith(_CODE_AND_SETTINGS)}


def _parent_files(init_from: str | None) -> dict[str, bytes]:
    if init_from is None:
        return {}
    given = Path(init_from)
    folder = RunFolder(given if given.is_dir() else given.parent)
    model = folder.model if given.is_dir() else given
    try:
        with zipfile.ZipFile(model) as archive:
            files = {RunFolder.PARENT_POLICY: archive.read("policy.pth")}
    except (OSError, KeyError, zipfile.BadZipFile):
        raise UsageError(f"init_from: {model} is no saved policy. Give a result whose status is done.") from None
    if model == folder.model and folder.normalization.is_file():
        files[RunFolder.PARENT_NORMALIZATION] = folder.normalization.read_bytes()
    return files
