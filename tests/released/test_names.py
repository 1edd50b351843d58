"""The names of the last release, as recording.py took them from it. More may have come since."""

import json

from tests.released.recording import HERE, names

RELEASED = json.loads((HERE / "names.json").read_text())


def test_every_name_flag_code_kwarg_and_field_is_there():
    now = names()
    assert {kind: gone for kind, own in RELEASED.items() if (gone := set(own) - set(now[kind]))} == {}


def test_a_record_keeps_the_order_of_its_fields():
    assert list(names()["Result"][: len(RELEASED["Result"])]) == RELEASED["Result"]
