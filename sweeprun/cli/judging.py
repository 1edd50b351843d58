"""The commands that judge trained robots anew. Each imports what it needs when it runs."""

from typing import Any

import click

from sweeprun.cli.flags import given, json_flag, out_flag, ranking_flags, task_flags, training_flags


@click.command()
@click.argument("names", metavar="A B", nargs=2)
@task_flags
@training_flags
@ranking_flags
@json_flag
def compare(names: tuple[str, str], as_json: bool, **flags: Any) -> int:
    """Train two robots on fresh seeds (5 by default), and say which is better.

    Each is a name in the output folder, which is trained as it was there, or an XML file.
    """
    from sweeprun.cli import launching
    from sweeprun.study.commands.comparing import comparison

    return launching.launch(comparison(names, given(flags)), detach=False, as_json=as_json)


@click.command("eval")
@click.argument("names", metavar="[NAME...]", nargs=-1)
@out_flag
@click.option("--env-kwarg", "env_kwargs", metavar="KEY=VALUE", multiple=True, help="As in terrain=rough; repeatable.")
@click.option("--episodes", metavar="N", help="Episodes for each policy.  [default: as after its training]")
@click.option("--rank-by", metavar="EXPRESSION", help="For the table.  [default: the folder's, or eval_mean]")
@click.option("--loads", is_flag=True, help="Show what each joint and foot has to bear.")
@click.option("--stress", is_flag=True, help="Play the best few with payloads, ice, weak motors, latency and more.")
@click.option("-j", "--jobs", metavar="N", help="Evaluations at once.  [default: one for each usable core]")
@json_flag
def evaluate(
    names: tuple[str, ...], folder: str, episodes: str | None, as_json: bool, loads: bool, stress: bool, **flags: Any
) -> int:
    """Score trained policies again, without training.

    NAME is a robot's name, its path, a run's id or `best`. Without one, it takes all.
    """
    from sweeprun.cli.load_tables import print_loads, print_stress
    from sweeprun.cli.tables import print_rankings
    from sweeprun.cli.terminal import stdout
    from sweeprun.study.commands import evaluating

    records = evaluating.evaluate(names, out=folder, episodes=episodes, loads=loads, stress=stress, **given(flags))
    if as_json:
        stdout.json_array([record.to_dict() for record in records])
    elif loads or stress:
        if loads:
            print_loads(records)
        if stress:
            print_stress(records, folder)
    else:
        print_rankings(records, records.criterion)
    return int(any(record.status == "failed" for record in records))


COMMANDS = (compare, evaluate)
