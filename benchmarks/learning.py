"""Whether the fused engine learns as stock SB3 does, and as the RL Zoo reports.

python -m benchmarks.learning OUT    (over an hour of CPU; it continues if it is stopped)
"""

import sys
import tomllib

import numpy as np
from scipy import stats

import sweeprun
from benchmarks.common import JOBS, report
from tests.support import stock_xml

ENVS, SEEDS = ("Hopper-v5", "HalfCheetah-v5"), 5
# From the Zoo's benchmark.md: one run on the v3 env, deterministic; the spread is over episodes.
ZOO = {"Ant-v5": (1327, 452), "Walker2d-v5": (3479, 822)}
# Under MuJoCo 2, Ant-v3's contact forces were always zero.
LIKE_ANT_V3 = {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0}


def margin(scores: np.ndarray) -> np.ndarray:
    return stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores)


def compare_engines(sweep: sweeprun.Sweep) -> None:
    for env in ENVS:
        finals = {}
        for engine, label in (("sb3", "stock SB3"), ("fused", "fused")):
            results = sweep.launch([stock_xml(env)], env=env, engine=engine, steps=200_000, seeds=SEEDS)
            finals[label] = np.array([result.eprewmean for result in results])
        p = stats.ttest_ind(*finals.values(), equal_var=False).pvalue
        report(
            env, ", ".join(f"{k} {v.mean():.0f} +- {margin(v):.0f}" for k, v in finals.items()) + f", Welch p={p:.2f}"
        )


def compare_with_zoo(sweep: sweeprun.Sweep) -> None:
    for env, kwargs, engine in (
        ("Walker2d-v5", {}, "fused"),
        ("Ant-v5", LIKE_ANT_V3, "fused"),
        ("Ant-v5", {}, "fused"),
        ("Ant-v5", {}, "sb3"),
    ):
        settings = tomllib.loads((JOBS / f"zoo-{env[:-3].lower()}.toml").read_text())
        results = sweep.launch(
            [stock_xml(env)], seeds=2, eval_episodes=50, env_kwargs=kwargs, engine=engine, **settings
        )
        ours = "; ".join(f"{r.eval_mean:.0f} +- {r.eval_std:.0f} (eprewmean {r.eprewmean:.0f})" for r in results)
        report(f"{env}{' like v3' * bool(kwargs)}, 1M steps", "{} {}; Zoo {} +- {}".format(engine, ours, *ZOO[env]))


if __name__ == "__main__":
    with sweeprun.Sweep(out=sys.argv[1]) as opened:
        compare_engines(opened)
        compare_with_zoo(opened)
