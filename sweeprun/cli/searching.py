"""`sweeprun search`. It imports what it needs when it runs."""

from typing import Any

import click

from sweeprun.cli.flags import deadline_flag, given, json_flag, task_flags, training_flags


@click.command()
@click.argument("template", metavar="FILE", required=False)
@click.option(
    "--vary", metavar="WHAT=VALUES", multiple=True, help="KIND:PATTERN or a template's name; LOW:HIGH[:log] or A,B,C."
)
@click.option(
    "--where", metavar="EXPRESSION", multiple=True, help="Train only bodies that meet it, as in 'mass <= 12'."
)
@click.option("--start", metavar="NAME=VALUE", multiple=True, help="The body to begin from and to compare with.")
@click.option("--trials", metavar="N", help="Bodies to train.  [default: 50]")
@click.option("--sampler", metavar="tpe|cmaes|random|grid", help="Optuna's.  [default: tpe]")
@click.option("--rank-by", metavar="EXPRESSION", multiple=True, help="Twice for a Pareto front.  [default: the task's]")
@click.option("--allow", metavar="CODE", multiple=True, help="Let bodies with this warning code win, as in no_floor.")
@click.option("--final-seeds", metavar="N", help="Fresh seeds for each finalist.  [default: 3]")
@click.option("--stop-early/--no-stop-early", default=None, help="Stop trials that are far behind.  [default: on]")
@task_flags
@training_flags
@deadline_flag
@click.option("--job", metavar="FILE.toml", help="Read the search from a job file; options override it.")
@click.option("--detach", is_flag=True, help="Return at once and carry on in the background.")
@json_flag
def search(job: str | None, detach: bool, as_json: bool, **flags: Any) -> int:
    """Find the best body that a robot's file or a template can be made into.

    FILE is MJCF, URDF or a Jinja template. KIND is length, mass, torque, stiffness, damping, size, motor or ratio, as
    in --vary 'length:*_thigh=0.8:1.3'. `sweeprun continue` carries on after a kill, or extends it.
    """
    from sweeprun.cli.launching import Supervision
    from sweeprun.errors import UsageError
    from sweeprun.study.search.request import SearchRequest
    from sweeprun.study.search.running import Search
    from sweeprun.values import parse_assignments

    if detach and as_json:
        raise UsageError("--detach prints no results, so it does not go with --json.")
    own = {name: flags.pop(name) for name in ("template", "where", "trials", "sampler", "final_seeds", "stop_early")}
    own["where"] = own["where"] or None
    own["vary"] = parse_assignments("--vary", flags.pop("vary"), read=str) or None
    own["start"] = parse_assignments("--start", flags.pop("start")) or None
    errand = Search(SearchRequest({**own, **given(flags)}, job))
    return Supervision(errand.options, detach=detach).search(errand, as_json=as_json)
