"""The columns of progress.csv that sweeprun itself reads."""

import csv
from pathlib import Path

STEPS, SCORE, LENGTH = "time/total_timesteps", "rollout/ep_rew_mean", "rollout/ep_len_mean"
RECENT_SCORE = "rollout/recent_return"
SCORES = (SCORE, LENGTH, RECENT_SCORE)
COLUMN_OF = {"eprewmean": SCORE, "recent_return": RECENT_SCORE}


def read_column(path: Path, column: str) -> dict[int, float | None]:
    """By step. Empty if the file is missing or damaged."""
    try:
        with path.open(newline="") as file:
            return {int(row[STEPS]): float(row[column]) if row.get(column) else None for row in csv.DictReader(file)}
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        return {}
