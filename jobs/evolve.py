"""A small body search: mutate the best body's limbs, train the children, and keep the best.

    python jobs/evolve.py --out runs-evolve

Its random choices are seeded, so if it is killed and started again it asks for the same bodies, and
sweeprun answers the finished ones from the output folder.
"""

import argparse
import random
import statistics
from pathlib import Path

import mujoco

import sweeprun

START = Path(__file__).parents[1] / "robots" / "strider2.xml"


def mutate(xml: str, rng: random.Random, spread: float = 0.2) -> mujoco.MjSpec:
    """Scale each limb's length and thickness. The motors stay, or the search would only make them stronger."""
    spec = mujoco.MjSpec.from_string(xml)
    torso = spec.body("torso")
    for limb in torso.find_all("body"):
        geom, stretch = limb.first_geom(), rng.lognormvariate(0, spread)
        geom.fromto *= stretch
        geom.size[0] *= rng.lognormvariate(0, spread)
        for child in limb.bodies:
            child.pos *= stretch
    # Stand it just above the floor again.
    torso.pos[2] = 0.06 + max(-leg.pos[2] + drop(leg) for leg in torso.bodies)
    return spec


def drop(limb: mujoco.MjsBody) -> float:
    return -limb.first_geom().fromto[5] + max(map(drop, limb.bodies), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", default="runs-evolve")
    parser.add_argument("--generations", type=int, default=4)
    parser.add_argument("--children", type=int, default=8)
    parser.add_argument("--steps", default="200k")
    given = parser.parse_args()

    rng, start = random.Random(0), sweeprun.Robot.from_xml(START.read_text(), name="start")
    with sweeprun.Sweep(out=given.out, steps=given.steps) as sweep:
        best = start
        for generation in range(given.generations):
            bodies = [best] + [
                sweeprun.Robot.from_spec(mutate(best.xml, rng), name=f"gen{generation}-{child}")
                for child in range(given.children)
            ]
            results = sweep.launch(bodies, tags={"generation": generation})
            winner = results.ranking()[0]  # a child that is invalid, blows up or cheats ranks last
            best = winner.robot
            trained = sum(not result.cached for result in results)
            print(f"generation {generation}: {winner.name} scores {winner.score:.1f} m; {trained} trained", flush=True)

        # The winner was picked for its luck as well, so judge it on seeds that had no part in that.
        for body in (start, best):
            scores = [result.eprewmean for result in sweep.launch([body], seed=100, seeds=4)]
            shown = ", ".join(f"{score:.1f}" for score in scores)
            print(f"{body.name} on fresh seeds: {statistics.fmean(scores):.1f} m ({shown})")
    Path(given.out, "best.xml").write_text(best.xml)


if __name__ == "__main__":
    main()
