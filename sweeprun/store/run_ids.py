"""A run's id is its recipe, its seed and its steps, as in 3f9c1a7be02d44c8-s0-200704."""


def lineage_of(run_id: str) -> str:
    """Its id without the steps."""
    return run_id.rpartition("-")[0]


def recipe_of(run_id: str) -> str:
    return run_id.partition("-")[0]


def steps_of(run_id: str) -> int:
    return int(run_id.rpartition("-")[2])


def family_of(run_id: str) -> str:
    """Its id without the seed."""
    return f"{recipe_of(run_id)}-{steps_of(run_id)}"
