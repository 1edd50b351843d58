"""`--command`: the user's own script as the trainer."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.flags import Caution
from sweeprun.settings.fields import SettingValues
from sweeprun.settings.readers import flag_of
from sweeprun.store.manifest import SCRIPT_ENGINE
from sweeprun.task.user.sources import hash_file, imported_by, mentions, module_files, own_folders

PLACEHOLDERS = ("xml", "dir", "steps", "seed", "name")
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_FOR_PPO_ALONE = (
    *("env", "env_kwargs", "preset", "ppo", "normalize", "engine", "eval_episodes", "n_envs", "scale_lr"),
    *("checkpoint_every", "tensorboard", "init_from", "init_steps", "steps_before", "reward"),
)


def _files_among(words: list[str]) -> dict[str, str]:
    paths = [*words, *(word.partition("=")[2] for word in words)]
    for module in (module for flag, module in pairwise(words) if flag == "-m"):
        paths += map(os.path.relpath, module_files(f"{module}.__main__", own_folders()))
    scripts = [Path(path) for path in paths if path.endswith(".py") and os.path.isfile(path)]
    paths += [path for script in scripts for path in imported_by(script) if not os.path.samefile(path, script)]
    return {path: digest for path in paths if (digest := hash_file(path))}


class ScriptTrainer:
    is_ours = False  # so the robot's files are an unchecked copy, and a run cannot pause
    timeout_advice = "Raise --timeout."
    engine = SCRIPT_ENGINE
    job_module = "sweeprun.train.command"

    def __init__(self, settings: SettingValues) -> None:
        self.settings, self._command = settings, settings.command or ""
        try:
            self._words = shlex.split(self._command)
        except ValueError as error:
            raise UsageError(f"--command cannot be split into words: {error}.") from None

    def validate(self) -> None:
        defaults = SettingValues(command=self._command)
        spelt_out = replace(defaults, n_envs=defaults.env_count, preset=defaults.preset_name)
        for name in _FOR_PPO_ALONE:
            if getattr(self.settings, name) not in (getattr(defaults, name), getattr(spelt_out, name)):
                raise UsageError(f"{flag_of(name)} does nothing with --command. Pass it to your script instead.")
        for name in PLACEHOLDER.findall(" ".join(self._words)):
            if name not in PLACEHOLDERS:
                raise unknown_name("placeholder in --command", name, PLACEHOLDERS)

    def rounded(self, steps: int) -> int:
        """Steps that a script is not told must not change its run's id."""
        return steps if "{steps}" in self._command else SettingValues.steps

    def recorded(self) -> dict[str, Any]:
        return {"command": self._command, "steps": self.settings.steps if "{steps}" in self._command else None}

    def sources(self, *, local: bool) -> dict[str, str]:
        words = self._words
        if local and not PLACEHOLDER.search(words[0]) and shutil.which(words[0]) is None:
            raise UsageError(f"--command starts with {words[0]!r}, which is no program here. No shell is involved.")
        return _files_among(words)

    def sources_named_after(self, name: str) -> dict[str, str] | None:
        if "{name}" not in self._command:
            return None
        return _files_among([word.replace("{name}", name) for word in self._words if "{name}" in word])

    def describe_task(self) -> str:
        return self._command

    def describe_engine(self) -> str:
        return self.engine

    def may_report(self, sources: Iterable[str], metric: str) -> bool | None:
        return metric in re.findall(r"\w+", self._command) or any(mentions(path, metric) for path in sources)

    def score_cautions(self, state: object) -> list[Caution]:
        return []

    def estimate_seconds(self, findings: object) -> float | None:
        return None

    def describe_steps(self) -> str:
        return f"{self.settings.steps:,}" if "{steps}" in self._command else "as the script decides"

    def remarks(self) -> Iterable[str]:
        settings = self.settings
        if "{xml}" not in self._command:
            yield "The command has no {xml}, so the script is not told which robot to train."
        if "{seed}" not in self._command and (settings.seeds > 1 or settings.seed):
            yield "The command has no {seed}, so the script is not told its seed."
        if self.rounded(settings.steps) != settings.steps:
            yield "The command has no {steps}, so the script is not told how long to train."
