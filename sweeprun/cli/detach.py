"""`--detach`: the launch carries on in a process that outlives the terminal."""

import os
import sys
from collections.abc import Callable
from pathlib import Path


def fork_to_background() -> Callable[[Path], None]:
    """Returns, in the background process, the call with which it lets go of the terminal.

    Until then its usage errors and its exit status still reach the user.
    """
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        os._exit(0 if os.read(reader, 1) else os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os.close(reader)

    def let_go(log: Path) -> None:
        os.setsid()
        with open(os.devnull) as nothing, log.open("a") as output:
            for source, target in ((nothing, 0), (output, 1), (output, 2)):
                os.dup2(source.fileno(), target)
        sys.stdout.flush()
        os.write(writer, b"!")
        os.close(writer)

    return let_go
