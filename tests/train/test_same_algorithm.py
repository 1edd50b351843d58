"""The fused engine against stock Stable-Baselines3 and torch's autograd."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger

from sweeprun.settings import Settings
from sweeprun.task.envs.state import SAMPLE_XML
from sweeprun.train.build import build_model
from sweeprun.train.fused.network import activate
from sweeprun.train.fused.ppo import FusedPPO, draw_noise
from sweeprun.train.fused.update import Samples, ppo_loss_gradient
from tests.support import LOCOMOTION, stock_xml


class Spaces(gymnasium.Env):
    """Observations of any shape in float32, and actions in a lopsided range."""

    def __init__(self, observations, actions):
        self.observation_space = gymnasium.spaces.Box(-9, 9, observations)
        self.action_space = gymnasium.spaces.Box(-0.5, 2, (actions,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32), {}

    def step(self, action):
        observation, chance = self.reset()[0], self.np_random.random()
        return observation, float(action.sum() * observation.flat[0]), chance < 0.05, chance > 0.95, {}


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().numpy().copy()


def autograd_loss(model, batch):
    observations, actions, old_log_probs, old_values, advantages, returns = map(torch.tensor, batch)
    values, log_probs, entropy = model.policy.evaluate_actions(observations, actions)
    if model.normalize_advantage and len(advantages) > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratio, clip, values = (log_probs - old_log_probs).exp(), model.clip_range(1), values.flatten()
    if model.clip_range_vf:
        values = old_values + (values - old_values).clamp(-model.clip_range_vf(1), model.clip_range_vf(1))
    surrogate = torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip))
    return -surrogate.mean() - model.ent_coef * entropy.mean() + model.vf_coef * ((returns - values) ** 2).mean()


@pytest.mark.parametrize("seed", range(24))
def test_the_gradient_is_autograds(seed):
    rng = np.random.default_rng(seed)
    n_observations, n_actions, rows = int(rng.integers(1, 40)), int(rng.integers(1, 20)), [1, 2, 37, 64][seed % 4]
    widths = {net: rng.integers(1, 90, rng.integers(0, 4)).tolist() for net in ("pi", "vf")}
    model = FusedPPO(
        "MlpPolicy",
        Spaces((n_observations,), n_actions),
        seed=seed,
        policy_kwargs={"net_arch": widths, "activation_fn": [torch.nn.Tanh, torch.nn.ReLU][rng.integers(2)]},
        clip_range=rng.uniform(0.05, 0.4),
        clip_range_vf=[None, 0.3][rng.integers(2)],
        normalize_advantage=bool(rng.integers(2)),
        ent_coef=rng.uniform(0, 0.1),
        vf_coef=rng.uniform(0.1, 1),
    )
    copy, batch = model._copy, Samples._make(each[:rows] for each in model._rollout.samples)
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        for array in batch:
            array[...] = rng.standard_normal(array.shape)
        values, log_probs, _ = model.policy.evaluate_actions(*map(torch.tensor, batch[:2]))
        # Near enough that some rows are clipped and some are not.
        batch.log_probs[:] = log_probs.numpy() + 0.3 * batch.log_probs
        batch.values[:] = values.numpy()[:, 0] + 0.3 * batch.values
    loss = autograd_loss(model, batch)
    loss.backward()

    copy.read()
    ours = ppo_loss_gradient(copy.flat, batch, 0, model.update_settings())

    total = ours.policy + model.ent_coef * ours.entropy + model.vf_coef * ours.value
    assert total == pytest.approx(loss.item(), rel=1e-4, abs=1e-5)
    pairs = list(copy.views(copy.flat.gradient))
    assert len(pairs) == len(list(model.policy.parameters()))
    for parameter, view in pairs:
        np.testing.assert_allclose(view, parameter.grad, atol=1e-6 + 1e-4 * parameter.grad.abs().max().item())


def test_tanh_is_as_exact_as_float32_and_keeps_a_nan():
    inputs = np.concatenate([np.linspace(-12, 12, 100_001), [1e-20, 1e30, np.nan]]).astype(np.float32)
    outputs = inputs.copy()
    activate(outputs, False)
    np.testing.assert_allclose(outputs, np.tanh(inputs.astype(np.float64)), rtol=6e-7)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 5), (1, 16), (1, 17), (8, 8)])
def test_the_noise_is_what_sb3_draws_step_by_step(shape):
    torch.manual_seed(1)
    theirs = np.array([torch.distributions.Normal(torch.zeros(shape), 1).rsample().numpy() for _ in range(66)])
    torch.manual_seed(1)
    ours = np.empty((2, 33, *shape), np.float32)
    for rollout in ours:
        draw_noise(rollout)
    assert np.array_equal(ours.reshape(theirs.shape), theirs)


def trained(model, steps):
    before = weights(model)
    model.set_logger(Logger(None, []))
    model.learn(steps)
    return model, before


def distance(stock, fused):
    """Between their weights, as a share of how far training moved them."""
    (theirs, start), (ours, our_start) = stock, fused
    assert np.array_equal(start, our_start)
    return np.linalg.norm(weights(ours) - weights(theirs)) / np.linalg.norm(weights(theirs) - start)


def assert_alike(stock, fused, within=0.01):
    (theirs, _), (ours, _) = stock, fused
    assert distance(stock, fused) < within
    assert ours._n_updates == theirs._n_updates
    assert [episode["l"] for episode in ours.ep_info_buffer] == [episode["l"] for episode in theirs.ep_info_buffer]
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(theirs.logger.name_to_value), rel=0.02, abs=2e-3)


@pytest.mark.parametrize("normalize", [False, True])
def test_one_hopper_update_lands_within_one_percent_of_stock_sb3(normalize):
    def train(engine):
        settings = Settings(env="Hopper-v5", engine=engine, normalize=normalize)
        return trained(build_model(settings, stock_xml("Hopper-v5"), []), 2048)

    assert_alike(train("sb3"), train("fused"))


@pytest.mark.parametrize(
    "settings",
    [
        {"n_envs": 3, "ppo": {"n_steps": 50, "lr_schedule": "linear", "gamma": 0.9, "gae_lambda": 0.8}},
        {"ppo": {"n_steps": 150, "target_kl": 1e-4, "learning_rate": 1e-3, "max_grad_norm": 5}},
        {"ppo": {"n_steps": 150, "batch_size": 149, "clip_range_vf": 0.01, "ent_coef": 0.05, "log_std_init": -1}},
        {"ppo": {"n_steps": 150, "activation": "relu", "net_arch": [20], "ortho_init": False, "batch_size": 999}},
    ],
)
@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_options_and_time_limits_work_as_in_stock_sb3(settings):
    def train(engine, seed):
        made = Settings(env=LOCOMOTION, engine=engine, seed=seed, env_kwargs={"episode_seconds": 0.4}, **settings)
        return trained(build_model(made, Path(SAMPLE_XML), []), 450)

    # The gradient jumps at a clip's edge, and now and then rounding decides a sample's side. So, the median seed.
    pairs = sorted(((train("sb3", seed), train("fused", seed)) for seed in range(3)), key=lambda pair: distance(*pair))
    assert_alike(*pairs[1], within=1e-4)


def test_any_env_with_box_spaces_trains_as_in_stock_sb3():
    assert_alike(*(trained(kind("MlpPolicy", Spaces((2, 3), 2), n_steps=128, seed=3), 384) for kind in (PPO, FusedPPO)))
