"""The CPU seconds of each command that follows a training, as a share of the last release's.

python -m benchmarks.commands [WORD...]

The release trains three robots, so that both play the same policies. The large folder has 1,000 runs of a script.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.against_release import cpu_seconds, unpack_release
from benchmarks.common import print_machine, report
from sweeprun.machine.lifeline import adopt_orphans
from tests.support import REPO, ROBOTS, write_worms

TRAINED = [ROBOTS / name for name in ("dog.xml", "crawler4.xml", "pup.urdf")]
SCRIPT = """sh -c 'echo {\\"eprewmean\\": $$} > "$0"/score.json' {dir}"""
READING = ("results {}", "results {} --csv", "results {} --json", "status {}", "logs best --out {}", "stop {}")
READING += ("clean {} --keep-best 1 --dry-run", "sweeprun.read_results('{}').ranking()")
COMMANDS = (
    *("--help", "doctor", *(each.format(folder) for folder in ("small", "large") for each in READING)),
    *(
        "plot small -o a.png",
        "report large --pictures 0",
        "report small",
        "replay best --out small -o a.mp4",
        "export best --out small -o a",
    ),
    *("eval --out small", "eval --out small --loads", "eval best --out small --loads", "eval --out small --stress"),
    *("sweeprun.evaluate(out='small')", f"check {TRAINED[2]}", f"convert {TRAINED[2]} -o a.xml"),
    f"variants {TRAINED[2]} --vary length=0.8,1,1.2 -o variants",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""], help="only the commands that have one of these")
    commands = [command for command in COMMANDS if any(word in command for word in parser.parse_args().words)]
    print_machine()
    adopt_orphans()
    with tempfile.TemporaryDirectory() as name:
        released, (then, now) = unpack_release(Path(name)), (Path(name, each) for each in ("then", "now"))
        then.mkdir()
        cpu_seconds(released, then, "launch", *TRAINED, "--env", "march", "--steps", "60k", "--out", "small")
        if any("large" in command for command in commands):
            cpu_seconds(released, then, "launch", *write_worms(then, 1000), "--command", SCRIPT, "--out", "large")
        shutil.copytree(then, now)
        cpu_seconds(REPO, now, "eval", "best", "--out", "small", "--episodes", 1)  # compiling is no part of the speed
        for command in commands:
            old, new = (cpu_seconds(tree, home, *command.split()) for tree, home in ((released, then), (REPO, now)))
            report(command.replace(f"{ROBOTS}/", "")[:43], f"{new / old:.2f}  ({new:.2f} s against {old:.2f})")


if __name__ == "__main__":
    main()
