"""Draws any body in the same light, on a marked floor, from a camera of its own. For child processes only."""

import math
from typing import Self

import mujoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeprun.report.take import POSE
from sweeprun.task.body import Body

Vector = NDArray[np.float64]

_SKY, _FLOOR = (0.93, 0.95, 0.97, 1), (0.76, 0.79, 0.84, 1)
_SUNLIGHT = np.array([0.3, 0.35, -1.0]) / math.hypot(0.3, 0.35, 1.0)
_MARKS_EACH_WAY = 24


class Camera:
    def __init__(self, model: mujoco.MjModel, size: tuple[int, int]) -> None:
        self._model, self._data, self._size = model, mujoco.MjData(model), size
        self._body = Body(model)
        self._length = max(self._body.length, 1e-3)
        mujoco.mj_kinematics(model, self._data)
        planes = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)
        self._floors = [plane for plane in planes if self._data.geom_xmat[plane][8] > 0.9999]
        self._dress_the_set()
        self._renderer = mujoco.Renderer(model, size[1], size[0], max_geom=model.ngeom + 10_000)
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

    def _dress_the_set(self) -> None:
        model, visual = self._model, self._model.vis
        visual.global_.offwidth, visual.global_.offheight = self._size
        visual.global_.fovy, visual.global_.orthographic = 35, 0
        visual.quality.shadowsize, visual.quality.offsamples = 1024, 4
        visual.quality.numslices, visual.quality.numstacks, visual.quality.numquads = 16, 8, 1
        model.stat.extent = self._length  # the unit of the next two lines
        visual.map.znear, visual.map.zfar, visual.map.shadowclip = 0.1, 30, 1.5
        visual.map.fogstart, visual.map.fogend, visual.rgba.fog = 3, 10, _SKY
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

    def portrait(self) -> Image.Image:
        geoms = self._data.geom_xpos[self._body.has_geom]
        return self.shoot((geoms.min(axis=0) + geoms.max(axis=0)) / 2 if len(geoms) else self._model.stat.center, 2.0)

    def shoot(self, target: Vector, lengths_away: float = 2.5) -> Image.Image:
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
        if self._floors:
            self._mark_floor(target, max(data.geom_xpos[floor][2] for floor in self._floors))
        return Image.fromarray(self._renderer.render())

    def _light(self, target: Vector) -> None:
        """After the headlight, a sun that travels with the body. Its shadow shows when the feet leave the ground."""
        scene = self._renderer.scene
        scene.nlight, sun = 2, scene.lights[1]
        sun.type, sun.headlight, sun.castshadow = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, 0, 1
        sun.pos[:], sun.dir[:] = target - 3 * self._length * _SUNLIGHT, _SUNLIGHT
        sun.ambient[:], sun.diffuse[:], sun.specular[:] = 0, 0.45, 0.1

    def _mark_floor(self, target: Vector, height: float) -> None:
        """Against a plain floor, a body that the camera follows would seem to stay in place."""
        scene, spacing = self._renderer.scene, 10.0 ** round(math.log10(self._length))
        long, thin = _MARKS_EACH_WAY * spacing, self._length / 150
        for geom in scene.geoms[: scene.ngeom]:
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM and geom.objid in self._floors:
                geom.category = mujoco.mjtCatBit.mjCAT_DECOR  # or it speckles itself with its own shadow
        nearest = np.round(target[:2] / spacing) * spacing
        for axis in (0, 1):
            for offset in range(-_MARKS_EACH_WAY, _MARKS_EACH_WAY + 1):
                if scene.ngeom == scene.maxgeom:
                    return
                size, place = np.full(3, long), np.array([*nearest, height + thin])
                size[axis], place[axis] = thin, place[axis] + offset * spacing
                mark, colour = scene.geoms[scene.ngeom], np.array(_SKY, dtype=np.float32)
                mujoco.mjv_initGeom(mark, mujoco.mjtGeom.mjGEOM_PLANE, size, place, np.eye(3).ravel(), colour)
                mark.category, mark.specular = mujoco.mjtCatBit.mjCAT_DECOR, 0
                scene.ngeom += 1
