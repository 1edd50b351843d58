"""sweeprun's own trainer: PPO, on the fused engine or on stock SB3."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.flags import ENDLESS_ADVICE, STEADIER, Caution
from sweeprun.results.grouping import task_of
from sweeprun.results.record import cleaned_advice
from sweeprun.settings.fields import SettingValues
from sweeprun.settings.hyperparameters import PPO_NAMES, Hyperparameters
from sweeprun.settings.presets import PRESETS
from sweeprun.store.findings import Findings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import read_manifests
from sweeprun.store.run_state import RunState, read_result
from sweeprun.task.registry import BUILT_IN
from sweeprun.task.user.sources import mentions
from sweeprun.values import listed, plural

_JOB_MODULES = {"fused": "sweeprun.train.fused_job", "sb3": "sweeprun.train.job"}
# Rough costs in seconds, for estimates alone. The env's own step is timed by the checks.
_FUSED_MULTIPLY_ADD, _FUSED_PYTHON_STEP = 2e-11, 2e-5
_STOCK_STEP, _STOCK_MINIBATCH = 3.5e-4, 2.5e-3
_FROZEN_SHARE = 0.1
# In a child's folder. It has the names of its parent's observations and actions, or else the parent's task and robot.
PARENT, PARENT_NAMES, PARENT_TASK = "parent", "parent/names.json", "parent/task.json"


def _files_under(folder: Path, prefix: str) -> dict[str, bytes]:
    return {f"{prefix}/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _as_a_child_has_them(init_from: str, out: OutputFolder) -> dict[str, bytes]:
    for entry in (entry for manifest in reversed(read_manifests(out)) for entry in manifest.entries):
        child = out.run(entry.current_run_id).path
        if entry.settings.get("init_from") == init_from and (child / RunFolder.PARENT_POLICY).is_file():
            return _files_under(child / PARENT, PARENT)
    return {}


def parent_files(init_from: str | None, out: OutputFolder | None = None) -> dict[str, bytes]:
    """If the parent has been cleaned or removed since, an earlier child in `out` still has its copy."""
    if init_from is None:
        return {}
    given = Path(init_from)
    folder = RunFolder(given if given.is_dir() else given.parent)
    model = folder.model if given.is_dir() else given
    try:
        with zipfile.ZipFile(model) as archive:
            files = {RunFolder.PARENT_POLICY: archive.read("policy.pth")}
            names = json.loads(archive.read("data")).get("column_names")
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        if out and not model.exists() and (files := _as_a_child_has_them(init_from, out)):
            return files
        state = read_result(folder)
        why = cleaned_advice(folder.path) if state and state.cleaned else "give a result whose status is done"
        raise UsageError(f"init_from: {model} is no saved policy: {why}.") from None
    if model == folder.model and folder.normalization.is_file():
        files[RunFolder.PARENT_NORMALIZATION] = folder.normalization.read_bytes()
    if names:
        files[PARENT_NAMES] = json.dumps(names).encode()
    elif model == folder.model and folder.job.is_file():
        job = TrainingJob.read(folder)
        task = {"main_file": job.main_file, **{name: job.settings[name] for name in ("env", "env_kwargs")}}
        files[PARENT_TASK] = json.dumps(task).encode()
        files |= _files_under(folder.robot, f"{PARENT}/{folder.ROBOT}")
    return files


@dataclass
class PpoTrainer:
    settings: SettingValues
    # sweeprun itself loads the robot and trains. So it upgrades, checks and evaluates the robot, sees the steps go by,
    # and can continue a shorter run.
    is_ours = True
    timeout_advice = "Launch it again to continue from its checkpoint."

    def validate(self) -> None:
        settings, hyper = self.settings, self.settings.hyper
        if settings.reward and settings.task.file and not settings.task.takes_reward:
            raise UsageError(f"--reward has no place in {settings.task.short_name}. End its list of parts with *COSTS.")
        if settings.reward and not settings.task.takes_reward:
            names = [task.short_name or task.id for task in BUILT_IN if task.takes_reward]
            raise UsageError(
                f"--reward replaces the pay of {listed(names)}, and not of {settings.env}. Use --env {names[0]}."
            )
        if settings.engine == "fused" and hyper.beyond_fused:
            raise UsageError(f"the fused engine does not cover {hyper.beyond_fused}. Leave out --engine.")
        if hyper.normalize_advantage and min(hyper.batch_size, settings.rollout) < 2:
            raise UsageError(
                "batch_size and the rollout (n_steps x --n-envs) must be at least 2 to normalise advantages."
            )
        if hyper.draft and not hyper.ending:
            raise UsageError("draft needs an ending on the file's own physics. Add --ppo ending=0.2, or draft=false.")
        if hyper.mirror and hyper.use_sde:
            raise UsageError("mirror does not cover use_sde. Add --ppo mirror=false.")
        if settings.steps_before and not (settings.init_from and settings.steps_before < settings.steps):
            raise UsageError("steps_before is the part of the steps that init_from has had. Give that, and more steps.")
        if settings.init_steps and not settings.parent_file:
            raise UsageError("--init-steps is how long to train the robot file that --init-from names. Give one.")
        usual = PRESETS[settings.preset_name].resolve({}, settings.env_count)
        # A whole table is a stored run's, where a setting may have lost its effect by no fault of the user's.
        for name, why in self._idle_settings().items() if len(settings.ppo) < len(PPO_NAMES) else ():
            if getattr(hyper, name) not in (getattr(usual, name), getattr(Hyperparameters, name)):
                raise UsageError(f"{name} does nothing {why}, or drop it.")
        if settings.scale_lr and hyper.n_steps == usual.n_steps:
            raise UsageError(
                f"--scale-lr has nothing to scale: the rollout stays at {settings.usual_rollout:,} steps unless you "
                "also give another --ppo n_steps=N."
            )
        if settings.cores_per_job > settings.env_count:
            raise UsageError(
                f"--cores-per-job {settings.cores_per_job} needs an env for each core. "
                f"Add --n-envs {settings.cores_per_job * 4}, for example."
            )
        if settings.cores_per_job > 1 and (self.engine != "fused" or not settings.task.is_built_in):
            raise UsageError(
                "--cores-per-job needs the fused engine and one of the compiled tasks "
                f"({', '.join(task.short_name or task.id for task in BUILT_IN)}): "
                "envs written in Python step one at a time."
            )

    def _idle_settings(self) -> dict[str, str]:
        """The PPO settings that the others, or the task, leave without effect. Each with why, and what would help."""
        settings, hyper = self.settings, self.settings.hyper
        of_starts = ("trial_share", "noise_step", "try_all_starts", "quiet_servos")
        of_limbs = ("patience", "quiet_servos", "horizon_stretch", "balancing_entropy", "balancing_cost")
        on_this_task = f"on {settings.env}. Use a task such as --env march"
        cases = [
            (["sde_sample_freq"], hyper.use_sde, "without use_sde. Add --ppo use_sde=true"),
            (["activation"], hyper.net_arch, "without a hidden layer. Give net_arch one"),
            (["balancing_entropy"], hyper.ent_coef, "without ent_coef. Set that"),
            (["balancing_cost"], hyper.termination_cost, "without termination_cost. Set that"),
            (["draft"], settings.env_count > 1, "with one env. Raise --n-envs"),
            (of_starts, hyper.starts > 1, "with one start. Add --ppo starts=3"),
            (of_limbs, settings.task.parts, on_this_task),
            (["mirror", "draft"], settings.task.is_built_in, on_this_task),
        ]
        return {name: why for names, has_effect, why in cases if not has_effect for name in names}

    @property
    def engine(self) -> str:
        if self.settings.engine == "auto":
            return "sb3" if self.settings.hyper.beyond_fused else "fused"
        return self.settings.engine

    @property
    def job_module(self) -> str:
        return self.settings.task.warmed_for(_JOB_MODULES[self.engine])

    def rounded(self, steps: int) -> int:
        """Up to whole rollouts, as SB3 trains."""
        return -(-steps // self.settings.rollout) * self.settings.rollout

    def recorded(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "env": settings.env,
            "env_kwargs": dict(settings.env_kwargs),
            "steps": settings.steps,
            "engine": self.engine,
            "normalize": settings.normalize,
            "n_envs": settings.env_count,
            "ppo": settings.hyper.recorded(),
            "init_from": settings.init_from,
            **{name: value for name in ("steps_before", "init_steps", "reward") if (value := getattr(settings, name))},
        }

    def sources(self, *, local: bool) -> dict[str, str]:
        """The hash of each of the user's files that its runs read where it lies."""
        return self.settings.task.sources(self.settings.env_kwargs)

    def sources_named_after(self, name: str) -> dict[str, str] | None:
        """Those that only the robot of this name reads. None if its name can change nothing."""
        return None

    def describe_task(self) -> str:
        task = self.settings.task
        text = task_of(self.recorded(), at_default=task.at_default_in_code(self.settings.env_kwargs))
        return text.replace(task.id, str(task.short_name), 1) if task.file else text  # its set-up adds the hash

    def may_report(self, sources: Iterable[str], metric: str) -> bool | None:
        """Whether the user's code may give a metric of this name. None if it can give none."""
        return any(mentions(path, metric) for path in sources) if self.settings.task.keeps_info else None

    def score_cautions(self, state: RunState) -> list[Caution]:
        cautions, hyper = [], self.settings.hyper
        window = self.settings.env_count if hyper.ending else hyper.stats_window_size
        if state.unstable_steps:
            times = plural(state.unstable_steps, "time")
            text = f"The physics blew up {times} in training, which ended those episodes. {STEADIER}"
            cautions.append(Caution("unstable", text))
        if state.eprewmean is None:
            advice = ENDLESS_ADVICE if "endless" in state.flags else "Raise --steps."
            return [*cautions, Caution("few_episodes", f"No episode finished, so there is no eprewmean. {advice}")]
        # These two hold no figures, so that a table can say them once for all the robots that they concern.
        if (idle := state.zero_action_return) is not None:
            cautions += self._against_standing_still(state, state.eprewmean - idle, idle)
        if (state.episodes or 0) < window:
            text = f"Fewer than {window} episodes finished, so eprewmean still includes the untrained policy."
            cautions.append(Caution("few_episodes", f"{text} Raise --steps, or see recent_return and eval_mean."))
        return cautions

    def _against_standing_still(self, state: RunState, gain: float, idle: float) -> list[Caution]:
        length = state.metrics.get("length") or 0.0
        # What going its own length earns. A task without a unit pays for speed at each step.
        clearly = length if self.settings.task.pay_unit else length / (state.control_step or 1.0)
        final = None if state.eval_mean is None else state.eval_mean - idle
        if gain <= 0 and not (final and final - (state.eval_std or 0) > clearly):
            return [Caution("idle", "The score is no better than zero_action_return: doing nothing would do as well.")]
        recent, stands = (state.recent_return or 0) - idle, abs(state.distance or 0) < length / 2
        has_frozen = final is not None and stands and recent > clearly and abs(final) < _FROZEN_SHARE * recent
        # A reward of the user's may pay for the noise itself, so its score does not show that it moved.
        if has_frozen and not self.settings.reward:
            text = "It moved in training, but stands still once its noise is off, so its evaluation says little."
            advice = "Try another seed" + ", or --preset swift" * (not self.settings.hyper.ending)
            return [Caution("frozen", f"{text} {advice}.")]
        return []

    def estimate_seconds(self, findings: Findings) -> float | None:
        if findings.reason or findings.env_step_s is None:
            return None
        settings, hyper, step = self.settings, self.settings.hyper, findings.env_step_s
        nets = hyper.net_arch.values() if isinstance(hyper.net_arch, dict) else [hyper.net_arch] * 2
        weights = sum(a * b for widths in nets for a, b in pairwise([findings.observations or 0, *widths]))
        learning = 3 * weights * hyper.n_epochs * _FUSED_MULTIPLY_ADD
        if self.engine == "sb3":
            learning += _STOCK_STEP / settings.env_count + _STOCK_MINIBATCH * hyper.n_epochs / hyper.batch_size
        elif settings.task.is_built_in:
            step = max(step - settings.task.python_step_s, step / 3) / settings.cores_per_job
        else:
            learning += _FUSED_PYTHON_STEP
        return (self.rounded(settings.steps) - settings.steps_before) * (step + learning)

    def describe_steps(self) -> str:
        settings, steps = self.settings, self.rounded(self.settings.steps)
        text = f"{steps:,} in {plural(steps // settings.rollout, 'update')} of {settings.rollout:,}"
        if settings.env_count > 1:
            text += f" ({settings.env_count} envs x {settings.hyper.n_steps:,} steps)"
        if settings.warmups[0] > 1 and settings.warmups[1] < steps:
            text += ", with up to {} starts of {:,}".format(*settings.warmups)
        if settings.hyper.ending:
            text += f", the last {settings.ending_of(steps):,} an ending"
        return text + f", learning rate scaled to {settings.hyper.learning_rate:.3g}" * settings.scale_lr

    def describe_engine(self) -> str:
        settings, text = self.settings, self.engine
        if settings.engine == "auto" and self.engine == "sb3":
            text = f"sb3, because the fused engine does not cover {settings.hyper.beyond_fused}"
        elif self.engine == "fused" and not settings.task.is_built_in:
            text = "fused, with the env's own Python step"
        return text + f", preset {settings.preset_name}" * (settings.preset_name != "sb3")

    def remarks(self) -> Iterable[str]:
        """For the plan: what in these settings may not do what the user meant."""
        settings, batch_size = self.settings, self.settings.hyper.batch_size
        if settings.env_count > 1 and settings.rollout > settings.usual_rollout and not settings.scale_lr:
            growth = settings.rollout / settings.usual_rollout
            yield f"The rollout is {growth:.3g} times the default, so updates are as much fewer. See --scale-lr."
        if rest := settings.rollout % batch_size:
            yield f"batch_size {batch_size} does not divide the rollout: each epoch ends on {rest} samples."
