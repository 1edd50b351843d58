"""A report leaves out the arguments of a `--command`."""

import pytest

from sweeprun.report.arguments import Arguments


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python3 a/tr.py {xml} {dir} --token=SECRET", "python3 tr.py {xml} {dir} ..."),
        ("python -m lab.train --key SECRET --xml={xml}", "python -m lab.train ... {xml}"),
        ("env KEY=SECRET python tr.py SECRET.py", "env ... tr.py ..."),
        ("sh -c 'train {xml} SECRET'", "sh ... {xml}"),
        ("./train {xml}", "./train {xml}"),
    ],
)
def test_the_program_the_script_and_the_placeholders_stay(command, shown):
    assert Arguments([command]).left_out(command, also_singly=False) == shown


def test_two_commands_are_told_apart():
    commands = ["tr.py {xml} --lr=1", "tr.py {xml} --lr=2"]
    assert len({Arguments(commands).left_out(each, also_singly=False) for each in commands}) == 2


def test_what_a_script_echoes_is_left_out():
    arguments = Arguments(["tr.py --token=SECRET 1"])
    assert arguments.left_out("status 1: bad --token=SECRET", also_singly=True) == "status 1: bad --token=..."
