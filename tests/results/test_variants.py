from sweeprun.results.grouping import Variants


def test_a_label_names_only_the_kwargs_that_differ():
    flat, rough = ({"steps": 9, "env_kwargs": {"direction": 90, "terrain": ground}} for ground in ("flat", "rough"))
    variants = Variants([("dog", flat), ("dog", rough), ("ant", flat)])
    assert variants.label("dog", rough) == "dog terrain=rough"
    assert variants.label("ant", flat) == "ant"


def test_a_kwarg_does_not_hide_a_setting_of_its_name():
    short, long = ({"steps": steps, "env_kwargs": {"steps": 5}} for steps in (1, 2))
    assert Variants([("dog", short), ("dog", long)]).label("dog", long) == "dog steps=2"
