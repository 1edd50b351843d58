"""The controller that a builder would write from an export's README.md and policy.onnx. It knows nothing else."""

import re

import mujoco
import numpy as np
from onnxruntime import InferenceSession


def table(readme, first_column, having=""):
    text = re.search(rf"^\| {first_column} \|.*{having}.*\n(\|.*\n)+", readme, re.MULTILINE)[0]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def numbers(text):
    return np.array(re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", text), float)


class Controller:
    """`model` and `data` stand for the real robot: it reads their state, and gives torques."""

    def __init__(self, folder, model, data):
        text, self.model, self.data = (folder / "README.md").read_text(), model, data
        self.session, self.step, self.memory = InferenceSession(folder / "policy.onnx"), 0, []
        self.period = float(re.search(r"Every \*\*(\S+) s", text)[1])
        self.smoothing = float(re.search(r"f = a \+ (\S+) \*", text)[1])
        self.trunk, axes = re.search(r"The trunk is the link (\S+)\. .*that link: (.*)", text).groups()
        self.axes, self.columns = numbers(axes).reshape(3, 3), table(text, "columns")
        self.actions, self.joints = table(text, "action"), {row["joint"]: row for row in table(text, "joint", "stance")}
        self.filtered = np.zeros(len(self.actions))

    def _measure(self, row):
        name, meaning, order = row["name"], row["meaning"], row["in the order"]
        joints = [each["drives"] for each in self.actions] if order == "as the actions" else order.split(", ")
        model, data, trunk = self.model, self.data, self.data.body(self.trunk)
        frame = self.axes @ trunk.xmat.reshape(3, 3).T
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, trunk.id, motion := np.zeros(6), 0)
        if meaning.startswith("Not read"):
            return np.full(int(np.ptp(numbers(row["columns"]))) + 1, np.nan)
        if earlier := re.match(r"`(\w+)` as it was (\d+) steps? ago", meaning):
            return self.memory[max(0, self.step - int(earlier[2]))][earlier[1]]
        if name == "height":
            self.first_height = self.first_height if self.step else trunk.subtree_com[2]
            self.first_height = self.first_height if "at step 0" in meaning else numbers(meaning)[0]
        return {
            "height": lambda: trunk.subtree_com[2] - self.first_height,
            "up": lambda: frame[:, 2],
            "velocity": lambda: frame @ motion[3:],
            "spin": lambda: frame @ motion[:3],
            "beat": lambda: [wave(numbers(meaning)[0] * self.step) for wave in (np.sin, np.cos)],
            "joint_positions": lambda: [data.joint(joint).qpos[0] for joint in joints],
            "joint_velocities": lambda: [data.joint(joint).qvel[0] for joint in joints],
            "last_action": self.filtered.copy,
            "heading": lambda: frame @ numbers(meaning),
        }[name]()

    def observe(self):
        self.memory.append(now := {})
        for row in self.columns:
            now[row["name"]] = self._measure(row)
        return np.hstack([*now.values()])

    def act(self, observation):
        ((actions,),) = self.session.run(["actions"], {"obs": np.float32([observation])})
        self.filtered, self.step = actions + self.smoothing * (self.filtered - actions), self.step + 1
        return actions

    def torques(self):
        torques = np.zeros(self.model.nv)
        for row, filtered in zip(self.actions, self.filtered, strict=True):
            joint, motor = self.data.joint(row["drives"]), self.joints[row["drives"]]
            offset, low, high, kp, kd = (float(row[name]) for name in ("offset", "low", "high", "kp", "kd"))
            scale = numbers(row["scale"])[0 if filtered > 0 else -1]
            scale *= 1 + float(row.get("more") or 0) * np.clip(2 * (1 - self.memory[-1]["up"][2]), 0, 1)
            target = np.clip(offset + scale * filtered, low, high)
            torque = target if row["sets"] == "torque" else kp * (target - joint.qpos[0]) - kd * joint.qvel[0]
            most = float(row.get("torque limit") or np.inf)
            if motor.get("top rad/s"):
                top, corner = float(motor["top rad/s"]), float(motor["corner rad/s"])
                torque = np.clip(torque, *(most * (np.array([-top, top]) - joint.qvel[0]) / (top - corner)))
            torques[self.model.joint(row["drives"]).dofadr] += np.clip(torque, -most, most)
        return torques

    def walk(self, seconds):
        """From its stance, with none of the model's own actuators. Returns how far it went."""
        model, data = self.model, self.data
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
        for name, row in self.joints.items():
            data.joint(name).qpos = float(row["stance"])
        mujoco.mj_forward(model, data)
        while not data.ncon:
            data.qpos[2] -= 0.001
            mujoco.mj_forward(model, data)
        start = data.body(self.trunk).subtree_com.copy()
        for _ in range(round(seconds / self.period)):
            self.act(self.observe())
            for _ in range(round(self.period / model.opt.timestep)):
                data.qfrc_applied = self.torques()
                mujoco.mj_step(model, data)
            mujoco.mj_forward(model, data)
        return (data.body(self.trunk).subtree_com - start) @ self._heading()

    def _heading(self):
        return numbers(next(row["meaning"] for row in self.columns if row["name"] == "heading"))
