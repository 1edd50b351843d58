"""What the locomotor tasks share."""

import math

import mujoco
import numpy as np

from sweeprun.export.player.saved import Array, task


class Robot:
    """It starts as the first episode of the run's evaluation did."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.reset()

    def reset(self) -> None:
        data = self.data
        mujoco.mj_resetData(self.model, data)
        data.qpos[:], data.qvel[:], data.act[:], data.ctrl[:] = task.qpos, task.qvel, task.act, task.ctrl
        if task.history.size:  # of actuators with a delay
            data.history[:] = task.history
        mujoco.mj_forward(self.model, data)
        self.steps, self.distance, self.is_over, self.last_action = 0, 0.0, False, np.zeros(self.model.nu)
        self.level, self.stream = task.level, int(task.stream)
        self.measure()
        self.start_height = self.centre[2] - self.level

    def draw(self, low: float, high: float) -> Array:
        """The random numbers from which every robot gets the same goals."""
        self.stream = self.stream * 48271 % (2**31 - 1)
        return low + (high - low) * self.stream / (2**31 - 1)

    def ground(self, x: float, y: float, z: float = np.inf) -> Array:
        """The height of the highest surface there that is not wholly above z, or None."""
        model, data, down = self.model, self.data, np.array([0.0, 0.0, -1.0])
        below, above = list[float](), list[float]()
        for geom, bottom, top in zip(task.ground, task.ground_bottom, task.ground_top, strict=True):
            place, turn, kind = data.geom_xpos[geom], data.geom_xmat[geom], int(model.geom_type[geom])
            if kind == mujoco.mjtGeom.mjGEOM_PLANE:
                below += [place[2] - turn[2:6:3] @ ((x, y) - place[:2]) / turn[8]] if turn[8] > 0.1 else []
                continue
            start = np.array([x, y, place[2] + top + 1])
            if kind == mujoco.mjtGeom.mjGEOM_HFIELD:
                drop = mujoco.mj_rayHfield(model, data, geom, start, down)
            elif kind == mujoco.mjtGeom.mjGEOM_MESH:
                drop = mujoco.mj_rayMesh(model, data, geom, start, down)
            elif kind == mujoco.mjtGeom.mjGEOM_SDF:  # of which only the bounding box is known here
                box = data.geom_xpos[geom] + turn.reshape(3, 3) @ model.geom_aabb[geom, :3]
                reach = np.abs(turn.reshape(3, 3)) @ model.geom_aabb[geom, 3:]
                drop = 1.0 if (np.abs(start - box) <= reach)[:2].all() else -1.0
            else:
                drop = mujoco.mju_rayGeom(place, turn, model.geom_size[geom], start, down, kind)
            (above if place[2] + bottom > z else below).extend([start[2] - drop] * (drop >= 0))
        return max(below or above, default=None)

    def measure(self) -> None:
        self.centre = task.mass_shares @ self.data.xipos
        self.axes = task.axes @ self.data.xmat[task.trunk].reshape(3, 3).T  # forward, left and up
        self.yaw = math.atan2(self.axes[0, 1], self.axes[0, 0])

    def has_fallen(self) -> Array:
        trunk, turn = self.data.xipos[task.trunk], self.data.xmat[task.trunk].reshape(3, 3)
        if not task.needs_ground:
            return self.axes[2, 2] < task.min_uprightness
        if (under := self.ground(*trunk)) is not None:  # a step up counts gradually
            self.level = min(under, self.level + (under - self.level) * min(1, task.dt / 0.5))
        if self.axes[2, 2] < task.min_uprightness or self.centre[2] - self.level < task.min_height:
            return True
        if trunk[2] < (self.level if under is None else under) - task.sinking:
            return True
        if under is None or not task.trunk_box.size:
            return False
        corner = trunk + turn @ (task.trunk_box[:3] - np.copysign(task.trunk_box[3:], turn[2]))
        there = self.ground(*corner)
        return there is not None and corner[2] < min(under, there) + task.sinking

    def read(self, name: str, kind: str, field: str) -> Array:
        """One part of the observation."""
        data, trunk = self.data, task.trunk
        indices, numbers = getattr(task, f"{name}_indices"), getattr(task, f"{name}_numbers")
        values = getattr(self, name) if field == "state" else getattr(data, field).ravel()[indices] if field else ()
        match kind:
            case "angle":
                return np.column_stack([np.sin(values), np.cos(values)])
            case "height":
                return self.centre[2] - self.level - self.start_height
            case "direction":
                return self.axes @ numbers
            case "velocity":
                arm = data.xipos[trunk] - data.subtree_com[self.model.body_rootid[trunk]]
                return self.axes @ (data.cvel[trunk, 3:] + np.cross(data.cvel[trunk, :3], arm))
            case "spin":
                return self.axes @ data.cvel[trunk, :3]
            case "beat":
                return math.sin(numbers[0] * self.steps), math.cos(numbers[0] * self.steps)
            case "place":
                return (getattr(data, field)[indices // 3] - self.centre) @ self.axes.T
            case "ground":
                ahead = self.centre[:2] + np.outer(numbers, (math.cos(self.yaw), math.sin(self.yaw)))
                return [-self.start_height if (z := self.ground(*at)) is None else z - self.level for at in ahead]
            case "target":
                way = np.append(values - self.centre[:2], 0)
                away = max(np.linalg.norm(way), 1e-12)
                return *self.axes @ way / away, min(away / numbers[0], 2)
        return values

    def observe(self) -> Array:
        return np.concatenate([np.ravel(self.read(*part)) for part in task.observation.tolist()])

    def progress(self, moved: Array) -> None:
        """Adds to `distance`, and moves the goal on."""
        raise NotImplementedError

    def step(self, action: Array) -> None:
        model, data, before = self.model, self.data, self.centre
        action = np.clip(action, -1, 1).astype(float)
        self.last_action = action + task.smoothing * (self.last_action - action)
        data.ctrl[:] = task.centre + self.last_action * np.where(self.last_action > 0, task.above, task.below)
        if task.tile_length:  # the terrain repeats, and is moved along under the robot
            frame = np.array([task.heading[:2], (-task.heading[1], task.heading[0])])
            tiles = np.floor(frame @ (self.centre - task.tile_origin)[:2] / task.tile_length + 0.5)
            shift = *(task.tile_length * tiles @ frame), task.tile_rise * tiles[0]
            data.mocap_pos[task.tile_mocap] = task.tile_origin + shift
        mujoco.mj_step(model, data, int(task.frame_skip))
        for update in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            update(model, data)
        self.steps += 1
        self.measure()
        self.is_over = self.has_fallen() or self.steps >= task.episode_steps
        self.progress(self.centre - before)
