"""A body as mutations see it: a tree of jointed links in its stance, each perhaps with a mirror image."""

import itertools
import math
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import by_id
from sweeprun.design.transmissions import joins_two_sites, joints_of_tendon
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import Body, equalities, plain_name
from sweeprun.task.model.feet import balls_by_link, chain_to
from sweeprun.task.model.limbs import limbs_of
from sweeprun.task.model.stance import find_key

SAME = np.eye(3)
_SAME_PLACE = 0.03  # as a share of the body's length, or of its mass
_SELF_COST = 1e-3  # limbs that lie in one plane are their own images too, and yet a pair


class Anatomy:
    """Places and directions are in the world. The spec's elements must all have names."""

    def __init__(self, spec: Any) -> None:
        self.spec, self.model = spec, spec.compile()
        model = self.model
        self.drawn, self.elements = Body(model), by_id(spec, model, "body")
        self.trunk = self.drawn.trunks[0]
        self.links: list[int] = sorted({*model.jnt_bodyid[self.drawn.limb_joints].tolist()} - {self.trunk})
        self.parents = {link: int(model.body_weldid[model.body_parentid[link]]) for link in self.links}
        chains = {link: chain_to(model, link) for link in self.links}
        self.depths = {link: len(chain) for link, chain in chains.items()}
        self.below = {link: [each for each in self.links if link in chains[each]] for link in self.links}
        self.tips = [link for link in self.links if len(self.below[link]) == 1]
        key = find_key(model)
        stances = [Body(model, model.key_qpos[key[0] if key else 0])] if key or model.nkey == 1 else []
        mirrors = [(stance, left) for stance in (*stances, self.drawn) for left in SAME[[1, 0]]]
        found = [(self._pair(stance, left), stance, left) for stance, left in mirrors]
        self.twins, self.stance, self.left = max(found, key=lambda each: len(each[0]))
        self.reflection = SAME - 2 * np.outer(self.left, self.left)
        self.is_symmetric = self.twins.keys() >= {*self.links}
        # The way that a planar body cannot go.
        self.flat = next((way for way in SAME[[1, 2]] if not self.drawn.can_travel_along(way)), None)

    def _pair(self, stance: Body, left: Any) -> dict[int, int]:
        """A link in the middle is its own twin, and one without an image has none."""
        model, data, twins = self.model, stance.rest, {self.trunk: self.trunk}
        mujoco.mj_comPos(model, data)
        mirror, shares = SAME - 2 * np.outer(left, left), model.body_subtreemass / stance.mass
        welded = model.body_weldid[model.geom_bodyid]

        def marks(link: int) -> Any:
            """By its masses, and by its shapes. Files often have one of the two wrong on one side."""
            shapes = [data.geom_xpos[np.isin(welded, each)] for each in (self.below[link], link)]
            middles = [each.mean(axis=0) if len(each) else data.xipos[link] for each in shapes]
            centres = np.array([[data.subtree_com[link], data.xipos[link]], middles])
            return (centres - data.xpos[self.trunk]) / stance.length

        places = {link: marks(link) for link in self.links}
        for link in self.links:
            gaps = {other: np.abs(places[link] @ mirror - own).max(axis=(1, 2)).min() for other, own in places.items()}
            costs = {
                other: max(gaps[other], abs(shares[link] - shares[other])) + _SELF_COST * (other == link)
                for other in self.links
                if not twins.keys() & {link, other} and self.parents[other] == twins.get(self.parents[link])
                if (model.body_jntnum[other], len(self.below[other]))
                == (model.body_jntnum[link], len(self.below[link]))
            }
            if costs and costs[twin := min(costs, key=costs.__getitem__)] < _SAME_PLACE:
                twins |= {link: twin, twin: link}
        return twins

    def sides(self, link: int) -> list[tuple[int, Any]]:
        """It and its twin, each with the matrix that takes a change of the first to its own."""
        twin = self.twins.get(link, link)
        return [(link, SAME), *[(twin, self.reflection)] * (twin != link)]

    def with_twins(self, links: list[int]) -> list[int]:
        return sorted({each for link in links for each, _ in self.sides(link)})

    def alike(self, link: int) -> list[int]:
        """Those at the same place in their limbs, such as all the shins."""
        place = self.depths[link], len(self.below[link])
        return [each for each in self.links if (self.depths[each], len(self.below[each])) == place]

    def begins_a_limb(self, link: int) -> bool:
        return self.parents[link] == self.trunk or [*self.parents.values()].count(self.parents[link]) > 1

    def joints(self, links: list[int]) -> list[int]:
        return np.flatnonzero(np.isin(self.model.jnt_bodyid, links)).tolist()

    def anchor(self, link: int) -> Any:
        return self.stance.rest.xanchor[self.model.body_jntadr[link]]

    def axes(self, body: int) -> Any:
        return self.stance.rest.xmat[body].reshape(3, 3)

    def balls(self, link: int) -> Any:
        """Rows of x, y, z and a radius, whose hull is about that of its solid shapes."""
        return balls_by_link(self.stance).get(link, np.zeros((0, 4)))

    def end(self, link: int) -> Any:
        """The part of its shape that is furthest from its joint."""
        if not len(centres := self.balls(link)[:, :3]):
            return 2 * self.stance.rest.xipos[link] - self.anchor(link)
        reach = np.linalg.norm(centres - self.anchor(link), axis=1)
        return centres[reach >= 0.98 * reach.max()].mean(axis=0)

    @cached_property
    def loose(self) -> list[int]:
        """Those that can be taken off with all that they carry: no loop, tendon or coupling ties that to the rest."""
        model = self.model
        ties = [*equalities(model, "CONNECT", "WELD", "JOINT", "TENDON").values()]
        ties += [model.site_bodyid[model.actuator_trnid[a.index]] for a in actuators_of(model) if joins_two_sites(a)]
        for tendon in range(model.ntendon):
            wraps = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
            sites = model.wrap_objid[wraps][model.wrap_type[wraps] == int(mujoco.mjtWrap.mjWRAP_SITE)]
            ties.append([*model.site_bodyid[sites], *model.jnt_bodyid[sorted(joints_of_tendon(model, tendon))]])
        ends = [{*model.body_weldid[tie].tolist()} for tie in ties]
        tied = {link for link, own in self.below.items() if any(tie & {*own} and tie - {*own} for tie in ends)}
        return [link for link in self.links if not tied & {link, self.twins.get(link)}]

    @cached_property
    def limbs(self) -> int:
        return len(limbs_of(self.stance) or self.tips)  # a swimmer may collide with nothing

    @property
    def spacing(self) -> float:
        """The least distance between two limbs' ends, as a share of its length. A planar pair lies in one place."""
        ends = {tip: self.end(tip) for tip in self.tips}
        pairs = ((a, b) for a, b in itertools.combinations(ends, 2) if self.flat is None or self.twins.get(a) != b)
        return min((float(np.linalg.norm(ends[a] - ends[b])) / self.stance.length for a, b in pairs), default=1.0)

    @cached_property
    def crossings(self) -> dict[frozenset[str], float]:
        """How deep the links of different limbs are in each other, as a share of its length, if they collide or not."""
        model, data, depths = self.model, self.stance.rest, dict[frozenset[str], float]()
        links = model.body_weldid[model.geom_bodyid].tolist()
        geoms = [geom for geom, link in enumerate(links) if link in self.below] if self.flat is None else []
        for a, b in itertools.combinations(geoms, 2):
            is_near = math.dist(data.geom_xpos[a], data.geom_xpos[b]) < model.geom_rbound[a] + model.geom_rbound[b]
            if is_near and links[a] not in self.below[links[b]] and links[b] not in self.below[links[a]]:
                depth = -mujoco.mj_geomDistance(model, data, a, b, 0.0, None) / self.stance.length
                pair = frozenset((self.name(links[a]), self.name(links[b])))
                depths[pair] = max(depth, depths.get(pair, 0.0))
        return depths

    def name(self, link: int) -> str:
        return plain_name(self.model, "body", link)
