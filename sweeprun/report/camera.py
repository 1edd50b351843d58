"""Draws any body in the same light, on marked ground, from a camera of its own. For child processes only."""

import math
from itertools import pairwise
from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeprun import compat
from sweeprun.report.motion import POSE
from sweeprun.task.model.body import Body, extents
from sweeprun.task.model.ground import NO_GROUND, SCRATCH_SIZE, find_ground, ground_height
from sweeprun.task.model.posture import start_in_python
from sweeprun.task.model.stance import find_key, limit_violations, standing, starting_pose

Vector = NDArray[np.float64]

_SKY, _FLOOR = (0.93, 0.95, 0.97, 1), (0.76, 0.79, 0.84, 1)
_SUNLIGHT = np.array([0.3, 0.35, -1.0]) / math.hypot(0.3, 0.35, 1.0)
_FOG_END = 10  # in body lengths
_FINER = 2  # pixels drawn for each one shown, each way. Without a GPU, that costs less than multisampling
_DRAPED_EACH_WAY, _DRAPED_PIECES = 6, 5
_LINE, _TARGET, _SHADOW = (0.97, 0.98, 1, 1), (0.9, 0.2, 0.2, 0.8), (0.46, 0.48, 0.52, 1)


class Camera:
    def __init__(self, model: mujoco.MjModel, size: tuple[int, int], qpos: Any = None) -> None:
        self._model, self._data, self._size = model, mujoco.MjData(model), size
        self._body = Body(model, qpos)
        self._length = max(self._body.length, 1e-3)
        mujoco.mj_kinematics(model, self._data)
        planes = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)
        # Not walls, nor a floor that a terrain has replaced.
        self._floors = [p for p in planes.tolist() if self._data.geom_xmat[p][8] > 0.5 and model.geom_rgba[p, 3] > 0]
        self._ground = find_ground(self._body, (1, 0))
        self._is_flat = (self._ground.kinds == int(mujoco.mjtGeom.mjGEOM_PLANE)).all()
        self._heights: dict[tuple[float, float], float] = {}
        self._spacing = 10.0 ** round(math.log10(self._length))
        self._configure_scene()
        self._renderer = mujoco.Renderer(model, _FINER * size[1], _FINER * size[0], 2 * model.ngeom + 10_000)
        self._view = mujoco.MjvCamera()
        self._view.azimuth, self._view.elevation = 112, -20
        # Bodies that put their collision shapes in a hidden group, and have no others, would be invisible.
        self._options = mujoco.MjvOption()
        groups = model.geom_group[self._body.has_geom].clip(0, len(self._options.geomgroup) - 1)
        if not self._options.geomgroup[groups].any():
            self._options.geomgroup[groups] = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._renderer.close()

    def _configure_scene(self) -> None:
        model, visual = self._model, self._model.vis
        visual.global_.offwidth, visual.global_.offheight = (_FINER * side for side in self._size)
        visual.global_.fovy, visual.global_.orthographic = 35, 0
        visual.quality.shadowsize, visual.quality.offsamples = 1024, 0
        visual.quality.numslices, visual.quality.numstacks, visual.quality.numquads = 16, 8, 1
        if (self._ground.kinds == int(mujoco.mjtGeom.mjGEOM_BOX)).any():
            visual.quality.numquads = 16  # fog is worked out at the vertices, and a wide box has none near by
        model.stat.extent = self._length  # the unit of the next two lines
        visual.map.znear, visual.map.zfar, visual.map.shadowclip = 0.1, 30, 1.5
        visual.map.fogstart, visual.map.fogend, visual.rgba.fog = 3, _FOG_END, _SKY
        visual.headlight.active, visual.headlight.specular = 1, (0, 0, 0)
        visual.headlight.ambient, visual.headlight.diffuse = (0.5, 0.5, 0.5), (0.3, 0.3, 0.3)
        for floor in self._floors:
            # A plane is endless to the physics, so a fast body would run off the part that is drawn.
            model.geom_size[floor] = 0, 0, self._length
            model.geom_matid[floor], model.geom_rgba[floor], model.geom_group[floor] = -1, _FLOOR, 0

    def pose(self, pose: Vector) -> Vector:
        """Puts the body in that pose, and returns its centre of mass."""
        mujoco.mj_setState(self._model, self._data, pose, POSE)
        mujoco.mj_kinematics(self._model, self._data)
        return self._body.centre(self._data)

    def turn(self, azimuth: float, elevation: float) -> None:
        self._view.azimuth, self._view.elevation = azimuth, elevation

    def stand(self) -> None:
        """Puts the body in its standing key, if it has one, and within its joints' limits."""
        if (key := find_key(self._model)) or any(limit_violations(self._body, self._model.qpos0)):
            self._data.qpos[:] = standing(self._body, starting_pose(self._body, key)).rest.qpos
            mujoco.mj_kinematics(self._model, self._data)

    def portrait(self, lengths_away: float = 2.0) -> Image.Image:
        if not self._body.has_geom.any():
            return self.shoot(self._model.stat.center, lengths_away)
        low, high = extents(self._model, self._data, np.flatnonzero(self._body.has_geom), np.eye(3))
        return self.shoot((low.min(axis=0) + high.max(axis=0)) / 2, lengths_away)

    def pixel(self, point: Vector) -> tuple[float, float]:
        """Where that lies in the last shot."""
        eyes, (width, height) = self._renderer.scene.camera, self._size
        way, eye = point - (eyes[0].pos + eyes[1].pos) / 2, eyes[0]
        scale = height / 2 / math.tan(math.radians(self._model.vis.global_.fovy / 2)) / (way @ eye.forward)
        return width / 2 + scale * way @ np.cross(eye.forward, eye.up), height / 2 - scale * way @ eye.up

    def shoot(self, target: Vector, lengths_away: float = 2.5, goal: Vector | None = None) -> Image.Image:
        model, data, scene = self._model, self._data, self._renderer.scene
        for place_the_rest in (mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_flex, mujoco.mj_tendon):
            place_the_rest(model, data)
        self._view.lookat[:] = target
        self._view.distance = lengths_away * self._length * max(1, self._size[1] / self._size[0])
        self._renderer.update_scene(data, self._view, self._options)
        flags = mujoco.mjtRndFlag
        scene.flags[flags.mjRND_FOG] = 1
        scene.flags[flags.mjRND_SKYBOX] = scene.flags[flags.mjRND_REFLECTION] = scene.flags[flags.mjRND_HAZE] = 0
        self._light(target)
        for geom in scene.geoms[: scene.ngeom]:
            if geom.type in (int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)):
                geom.category = mujoco.mjtCatBit.mjCAT_DECOR  # or it speckles itself with its own shadow
        self._hang_sky(target)
        for floor in self._floors:
            self._mark_plane(floor, target)
            if self._is_flat:
                self._lay_shadows(floor)
        if not self._is_flat:
            self._drape_grid(target)
        if goal is not None and goal.size:
            size = np.array([0.04, 0.04, 0.6]) * self._length
            self._add(mujoco.mjtGeom.mjGEOM_CYLINDER, size, np.array([*goal, target[2]]), np.eye(3), _TARGET)
        return Image.fromarray(self._renderer.render()).reduce(_FINER)

    def _light(self, target: Vector) -> None:
        """After the headlight, a sun that travels with the body. Its shadow shows when the feet leave the ground."""
        scene = self._renderer.scene
        scene.nlight, sun = 2, scene.lights[1]
        compat.make_directional(sun)
        sun.headlight, sun.castshadow = 0, int(not self._is_flat)
        sun.pos[:], sun.dir[:] = target - 3 * self._length * _SUNLIGHT, _SUNLIGHT
        sun.ambient[:], sun.diffuse[:], sun.specular[:] = 0, 0.45, 0.1

    def _add(self, kind: Any, size: Vector, place: Vector, turn: Vector, colour: tuple[float, ...]) -> Any:
        """A geom that is only drawn. When the scene is full, the last is drawn over."""
        scene = self._renderer.scene
        scene.ngeom = min(scene.ngeom + 1, scene.maxgeom)
        geom = scene.geoms[scene.ngeom - 1]
        mujoco.mjv_initGeom(geom, kind, size, place, turn.ravel(), np.array(colour, dtype=np.float32))
        geom.category, geom.specular = mujoco.mjtCatBit.mjCAT_DECOR, 0
        return geom

    def _lay_shadows(self, floor: int) -> None:
        """A dark copy of each shape, pressed flat along the sunlight. A shadow map would double a frame's cost."""
        scene, origin, up = self._renderer.scene, self._data.geom_xpos[floor], self._data.geom_xmat[floor][2::3]
        press = np.eye(3) - 0.999 * np.outer(_SUNLIGHT, up) / (_SUNLIGHT @ up)  # not quite, or it has no normals
        for geom in scene.geoms[: scene.ngeom]:
            if geom.objtype == int(mujoco.mjtObj.mjOBJ_GEOM) and geom.type > int(mujoco.mjtGeom.mjGEOM_HFIELD):
                place = origin + press @ (geom.pos - origin) + up * self._length / 500
                shadow = self._add(geom.type, np.zeros(3), place, press @ geom.mat, _SHADOW)
                shadow.size, shadow.dataid = geom.size, geom.dataid

    def _hang_sky(self, target: Vector) -> None:
        """A wall deep in the fog. Without it, all that no floor covers would be black."""
        eye = self._renderer.scene.camera[0]
        turn = np.column_stack((np.cross(eye.forward, eye.up), eye.up, -eye.forward)).astype(np.float64)
        place = target + 20 * self._length * eye.forward
        self._add(mujoco.mjtGeom.mjGEOM_PLANE, np.full(3, 200 * self._length), place, turn, _SKY)

    def _mark_plane(self, floor: int, target: Vector) -> None:
        """Against a plain floor, a body that the camera follows would seem to stay in place."""
        spacing, thin = self._spacing, self._length / 150
        origin, turn = self._data.geom_xpos[floor], self._data.geom_xmat[floor].reshape(3, 3)
        nearest = np.round(((target - origin) @ turn)[:2] / spacing) * spacing
        each_way = math.ceil(_FOG_END * self._length / spacing)
        for axis in (0, 1):
            for offset in range(-each_way, each_way + 1):
                size, place = np.full(3, each_way * spacing), np.array([*nearest, thin])
                size[axis], place[axis] = thin, place[axis] + offset * spacing
                self._add(mujoco.mjtGeom.mjGEOM_PLANE, size, origin + turn @ place, turn, _SKY)

    def _on_ground(self, x: float, y: float) -> Vector:
        key = round(x, 9), round(y, 9)
        if self._heights.get(key, NO_GROUND) == NO_GROUND:  # a terrain's tile may yet arrive there
            sim, _state = start_in_python(self._body, self._data, SCRATCH_SIZE)
            self._heights[key] = ground_height(self._ground, sim, sim.state, x, y, math.inf)
        return np.array([x, y, self._heights[key] + self._length / 100])

    def _drape_grid(self, target: Vector) -> None:
        """The same marks, over ground that is not a plane."""
        nearest = np.round(target[:2] / self._spacing) * self._spacing
        lines = np.arange(-_DRAPED_EACH_WAY, _DRAPED_EACH_WAY + 1) * self._spacing
        along = np.linspace(lines[0], lines[-1], 2 * _DRAPED_EACH_WAY * _DRAPED_PIECES + 1)
        for order in (1, -1):
            for line in lines:
                points = [self._on_ground(*(nearest + (line, step)[::order])) for step in along]
                for start, end in pairwise(points):
                    # Not across a gap, nor up a step.
                    if NO_GROUND not in (start[2], end[2]) and abs(end[2] - start[2]) < 0.4 * (along[1] - along[0]):
                        piece = self._add(mujoco.mjtGeom.mjGEOM_LINE, np.zeros(3), start, np.eye(3), _LINE)
                        mujoco.mjv_connector(piece, mujoco.mjtGeom.mjGEOM_LINE, 1.5 * _FINER, start, end)
