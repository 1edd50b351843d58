"""job.json, result.json and search.json of formats 1 to 3."""

from sweeprun.store.atomic import read_sealed
from sweeprun.store.layout import FORMAT, JobFolder, RunFolder
from sweeprun.store.migrate.settings import Table, spelt_out, upgrade_recorded

_OF_A_SEARCH = {"template", "vary", "where", "start", "trials", "sampler", "final_seeds", "stop_early", "tags"}
_OF_A_SEARCH |= {"rank_by", "allow", "skip_flagged", "motors"}


def is_old(content: Table) -> bool:
    return content.get("format", 3) in (1, 2, 3)


def upgrade_result(content: Table) -> Table:
    if not is_old(content):
        return content
    if (content.get("distance") or 0) < 0 and content.get("metrics", {}).get("cost_of_transport"):
        content["metrics"]["cost_of_transport"] = None  # it was given for going backwards too
    return content | {"settings": content.get("settings") and upgrade_recorded(content["settings"])}


def upgrade_job(content: Table, folder: JobFolder) -> Table:
    if not is_old(content):
        return content
    result, _ = read_sealed(RunFolder(folder.path).result, bulky="curve")
    recorded = upgrade_result(result).get("settings") if result else None
    return {
        "format": FORMAT,
        "name": content["name"],
        "main_file": content["entry"],
        "steps": content["steps"],
        "code": {**content["import_paths"], "sources": content["sources"]},
        "settings": spelt_out(content["settings"], recorded or {}),
    }


def upgrade_search(content: Table) -> Table:
    """Its settings are now those of its launch's cells."""
    if not is_old(content):
        return content
    seeds = {f"--{name}": content["terms"]["settings"][name] for name in ("seed", "seeds")}
    keywords = content.get("keywords") and {k: v for k, v in content["keywords"].items() if k in _OF_A_SEARCH}
    return {"winners": [], **content, "terms": content["terms"] | seeds, "keywords": keywords}
