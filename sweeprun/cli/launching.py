"""What `sweeprun launch` does with the terminal, with signals and with its exit status."""

import shlex
import signal
import sys
from collections.abc import Sequence
from typing import Any

from sweeprun.cli.detach import fork_to_background
from sweeprun.cli.plan_view import print_dry_run
from sweeprun.cli.progress import ProgressView
from sweeprun.cli.tables import print_rankings
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.results.assembly import make_record
from sweeprun.results.ranking import rank
from sweeprun.results.record import SCORED
from sweeprun.results.verdict import verdict_of
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.layout import OutputFolder
from sweeprun.sweep.launcher import Launcher
from sweeprun.sweep.preview import dry_run
from sweeprun.sweep.scheduler import STOPPED_ON_REQUEST
from sweeprun.sweep.search import SearchPolicy

_GIVE_UP_AFTER = 5


def preview(robots: Sequence[Robot], settings: Settings, options: Options, *, as_json: bool) -> int:
    dry = dry_run(robots, settings, options)
    if as_json:
        out = OutputFolder(options.out)
        records = (
            dry.prior.stopped.get(place) or make_record(out, i.entry, i.known_state)
            for place, i in enumerate(dry.plan.items)
        )
        stdout.json_array([record.to_dict() for record in records])
    else:
        print_dry_run(dry, options)
    return 0


def launch(
    robots: Sequence[Robot],
    settings: Settings,
    options: Options,
    *,
    detach: bool,
    as_json: bool,
    policy: SearchPolicy | None = None,
) -> int:
    let_go = fork_to_background() if detach else None
    command = ["sweeprun", *sys.argv[1:]]
    received: list[int] = []
    planned = False

    def once_planned(launch_id: str) -> None:
        nonlocal planned
        planned = True
        if let_go:
            out = shlex.quote(options.out)
            stderr.line(
                f"Running in the background. `sweeprun status {out}` shows it and `sweeprun stop {out}` ends it."
            )
            let_go(launcher.out.launch_log(launch_id))

    def on_signal(number: int, _: Any) -> None:
        # A closing terminal and an impatient supervisor both repeat themselves. Only Ctrl-C insists.
        insisting = bool(received) and number == signal.SIGINT
        received.append(number)
        if not planned:
            raise SystemExit(128 + number)
        if len(received) == 1:
            hurry = " Ctrl-C again kills them at once." * (number == signal.SIGINT)
            view.notice(f"Stopping: the runs are saving checkpoints.{hurry}")
        launcher.halt(f"{signal.Signals(number).name} stopped the sweep.", force=insisting)

    view = ProgressView(options, once_planned)
    launcher = Launcher(settings, options, view, policy=policy, command=command, give_up_after=_GIVE_UP_AFTER)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, on_signal)
    try:
        results = launcher.run(robots)
        halted = launcher.halted
    finally:
        launcher.halt("the sweep has ended.")
        launcher.close()
        view.close()
    if as_json:
        stdout.json_array([record.to_dict() for record in results])
        for ranking in rank(results, options.criterion) if any(record.race for record in results) else ():
            stderr.line(verdict_of(ranking).text)
    else:
        stderr.line()
        print_rankings(results, options.criterion)
    if all(record.status in SCORED for record in results):
        return 0
    if halted:
        stderr.line(f"Stopped: {halted}", "yellow")
        stderr.line(f"To finish the rest: {shlex.join(command)}")
    if received:
        return 128 + received[0]
    return 128 + signal.SIGTERM if halted == STOPPED_ON_REQUEST else 1
