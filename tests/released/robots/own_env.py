from gymnasium.envs.mujoco.hopper_v5 import HopperEnv


def make(xml_file, **kwargs):
    return HopperEnv(xml_file, **kwargs)
