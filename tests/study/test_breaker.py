from sweeprun.study.execution.endings import failure_signature


def test_a_cause_is_the_same_across_runs_and_differs_between_other_files():
    assert failure_signature("no module named a scipy", "a", "f00-s0-9") == failure_signature(
        "no module named a scipy", "s", "ba4-s0-9"
    )
    assert failure_signature("bad /o/f00-s0-9/robot.xml, a.yaml", "a", "f00-s0-9") == failure_signature(
        "bad /o/ba4-s1-9/x, b.yaml", "b", "ba4-s1-9"
    )
    assert failure_signature("missing /data/mesh.stl", "a", "f00-s0-9") != failure_signature(
        "missing /data/key", "a", "f00-s0-9"
    )
