"""A reward's file, as the launcher sees it: read and frozen, but never run."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from sweeprun.store.layout import JobFolder
from sweeprun.task.user.files import read_user_file


def split_reward(text: str) -> tuple[str, str]:
    """FILE[:FUNCTION]"""
    path, _, function = text.rpartition(":")
    return (path, function) if path and function.isidentifier() else (text, "reward")


class RewardSource(NamedTuple):
    data: bytes
    function: str

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data + b"\0" + self.function.encode()).hexdigest()

    @property
    def draws_at_random(self) -> bool:
        return b"random" in self.data


def stored_at(text: str) -> str:
    """Within a job's folder."""
    return f"{JobFolder.REWARD}/{os.path.basename(split_reward(text)[0])}"


def with_reward(kwargs: Mapping[str, Any], text: str | None, folder: JobFolder) -> Mapping[str, Any]:
    """An env's kwargs in a job, where the reward is the copy in the job's folder."""
    return {**kwargs, "reward": f"{folder.path / stored_at(text)}:{split_reward(text)[1]}"} if text else kwargs


def read_reward(text: str) -> RewardSource:
    """A file that does not parse is let through: it fails its own runs, and not a launch of a hundred others."""
    path, function = split_reward(text)
    return RewardSource(read_user_file("--reward", path), function)
