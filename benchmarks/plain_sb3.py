"""The script that sweeprun replaces: stock PPO on one robot. It imports nothing of sweeprun's.

Prints the steps per second of each trainer, leaving out start-up.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


def build(env: str, xml: str, algorithm: type = PPO, n_envs: int = 1, **arguments):
    vec_env = VecNormalize(DummyVecEnv([lambda: Monitor(gymnasium.make(env, xml_file=xml))] * n_envs))
    model = algorithm("MlpPolicy", vec_env, seed=0, device="cpu", **arguments)
    model.set_logger(Logger(None, []))
    return model


def seconds_to_learn(model, steps: int) -> float:
    started = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("xml")
    parser.add_argument("--env", default="Hopper-v5")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--default-threads", action="store_true")
    parser.add_argument("--trainers", type=int, default=1, help="as threads of this process")
    parser.add_argument("--wait", action="store_true", help="print a line when ready, and start on reading one")
    parser.add_argument("--sbx", action="store_true")
    given = parser.parse_args()
    if not given.default_threads:
        torch.set_num_threads(1)
    algorithm = __import__("sbx").PPO if given.sbx else PPO
    models = [build(given.env, given.xml, algorithm) for _ in range(given.trainers)]
    if given.sbx:
        seconds_to_learn(models[0], 2048)  # JAX compiles in the first rollout
    if given.wait:
        print(flush=True)
        input()
    before = models[0].num_timesteps
    with ThreadPoolExecutor() as threads:
        others = [threads.submit(seconds_to_learn, model, given.steps) for model in models[1:]]
        # The first trains on the main thread, as in any script. From another, OpenMP waits in a different way.
        spent = [seconds_to_learn(models[0], given.steps), *(other.result() for other in others)]
    for model, seconds in zip(models, spent, strict=True):
        print((model.num_timesteps - before) / seconds)


if __name__ == "__main__":
    main()
