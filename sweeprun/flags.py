"""Why a score may mislead: a code for programs (a record's `flags`), and a sentence for people (its `warnings`)."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Flag = Literal[
    "exploit",
    "fell",
    "under_floor",
    "left_ground",
    "no_floor",
    "idle",
    "unstable",
    "blew_up",
    "dropped_contacts",
    "bad_start",
    "short_episodes",
    "few_episodes",
    "unused_control",
    "suspect_range",
    "inexact_resume",
    "scaled_reward",
    "endless",
    "frozen",
    "no_gait",
    "not_learned",
    "cannot_move",
    "far_behind",
    "vibrates",
    "skates",
    "too_slow",
    "overheats",
    "suspect_model",
]

# A run with one of these keeps its numbers, but may not win.
BARRING = ("exploit", "under_floor", "left_ground", "no_floor", "blew_up", "dropped_contacts")
# And with these, under a task that says so.
BARRING_A_GAIT = ("vibrates", "too_slow")
# And with this, under a fitness that depends on the pay.
BARRING_THE_PAY = ("scaled_reward",)

ENDLESS_ADVICE = "Give the env a time limit: --env-kwarg max_episode_steps=1000."
FROM_SCRATCH = "It started from scratch and not from init_from"
STEADIER = "Try a smaller timestep, more joint armature or damping, or lower gears."


class Caution(NamedTuple):
    flag: Flag | None  # None for a mere notice
    text: str


def with_cautions(warnings: list[str], flags: list[str], cautions: Iterable[Caution]) -> tuple[list[str], list[str]]:
    """Each warning and each flag stands once."""
    added = list(cautions)
    texts, codes = (caution.text for caution in added), (caution.flag for caution in added if caution.flag)
    return list(dict.fromkeys([*warnings, *texts])), list(dict.fromkeys([*flags, *codes]))
