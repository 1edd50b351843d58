"""Random sequences of commands in one folder. A scripted trainer takes the place of PPO, and counts the steps."""

import contextlib
import json
import os
import random
import re
import shutil
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest

import sweeprun
from benchmarks.simulated import SimulatedMachine
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.launch import live_launches
from sweeprun.store.layout import OutputFolder
from sweeprun.store.outcomes import Outcome
from sweeprun.study.commands.cleaning import clean
from sweeprun.study.commands.stopping import drop_robot
from sweeprun.study.execution.scheduler import Scheduler

STEPS = 2048
JOBS = {
    "walk": 'env = "walk"',
    "march": 'env = "march"\nseeds = 2',
    "race": 'env = "walk"\nrace = true\nseeds = 3',
    "halving": 'env = "march"\nhalving = 2\nmin_steps = 1024',
    "tasks": 'env = "walk"\nseeds = 2\n[tasks.flat]\n[tasks.short]\nenv_kwargs = { episode_seconds = 5 }',
    "grid": 'env = "march"\n[grid]\nppo.gamma = [0.9, 0.95]',
    "parent": 'env = "walk"\ninit_from = "parent.xml"',
}
# What going on from a policy changes by design.
OF_GOING_ON = {"steps", "steps_before", "init_from", "learning_rate", "starts", "log_std_init"}


class Counting(SimulatedMachine):
    """A policy is the number of steps that it has had on its own body, and `eval_mean` reports that."""

    def __init__(self, stop_after=None):
        super().__init__(2, None)
        self.trained, self._stop_after = [], stop_after

    def _training(self, folder):
        job = TrainingJob.read(folder)
        worth, seed = float(re.search(r'model="(.*?)"', job.xml(folder).read_text())[1]), job.settings["seed"]
        parent = folder.path / folder.PARENT_POLICY
        inherited = json.loads(parent.read_text()) if parent.exists() else {}
        had = inherited["steps"] if (inherited.get("worth"), inherited.get("seed")) == (worth, seed) else 0
        steps = had + job.steps - job.settings["steps_before"]
        self.trained.append(folder.path.name)
        if len(self.trained) == self._stop_after:
            self.scheduler.halt("the test stopped it.")

        def write(ended):
            if ended < began + 1:
                return
            with zipfile.ZipFile(folder.model, "w") as model:
                model.writestr("policy.pth", json.dumps({"worth": worth, "seed": seed, "steps": steps}))
                model.writestr("data", json.dumps({"column_names": ["x"]}))
            score = worth + seed / 100 + steps / 1e6
            scores = {"eprewmean": score, "distance": score, "metrics": {"distance": score, "worth": worth}}
            Outcome(steps=job.steps, eval_mean=steps, episodes=1000, **scores).write(folder.outcome)

        began = self.now
        return began + 1, write


class Folder:
    def __init__(self, job, rng, monkeypatch):
        self.rng, self.out, self.launched, self.dropped = rng, Path("runs"), {}, set()
        self.job, self._monkeypatch, self._worths = job, monkeypatch, iter(rng.sample(range(1, 99), 90))
        Path("job.toml").write_text(f"steps = {STEPS}\n{JOBS[job]}")
        self.write("parent")
        self.files = {name: self.write(name) for name in "abc"}

    def write(self, name):
        Path(f"{name}.xml").write_text(f'<mujoco model="{(worth := next(self._worths))}"><worldbody/></mujoco>')
        return worth

    def run(self, command, stop_after=None):
        """The runs that it trained."""
        machine, init = Counting(stop_after), Scheduler.__init__

        def watched(scheduler, *arguments, **keywords):
            machine.scheduler = scheduler
            init(scheduler, *arguments, **keywords)

        with self._monkeypatch.context() as patch, machine.in_use(), contextlib.suppress(sweeprun.SweepStopped):
            patch.setattr(Scheduler, "__init__", watched)
            command()
        assert not live_launches(OutputFolder(self.out))
        return machine.trained

    def results(self):
        return sweeprun.read_results(self.out)

    # Each gives a command that can be repeated.

    def launch(self):
        self.launched |= self.files
        return lambda: sweeprun.launch([f"{name}.xml" for name in self.files], job="job.toml", out=self.out)

    def edit(self):
        name = self.rng.choice(sorted(self.files))
        self.files[name] = self.write(name)
        return self.launch()

    def add(self):
        name = f"new{len(self.launched)}"
        self.launched[name] = self.write(name)
        return lambda: sweeprun.carry_on(self.out, add=[f"{name}.xml"])

    def finish(self):
        return lambda: sweeprun.carry_on(self.out)

    def more_steps(self):
        top, steps = self.rng.choice([None, 1, 2]), max(record.planned_steps for record in self.results()) + 1024
        return lambda: sweeprun.carry_on(self.out, top=top, steps=steps)

    def more_seeds(self):
        seeds = self.rng.choice([2, 3, 4])
        return lambda: sweeprun.carry_on(self.out, seeds=seeds)

    def a_payload(self):
        return lambda: sweeprun.carry_on(self.out, env_kwargs={"payload": 1})

    def drop(self):
        if len(others := sorted(self.launched.keys() - self.dropped)) > 2:
            self.dropped.add(drop_robot(OutputFolder(self.out), self.rng.choice(others)))
        return self.finish()

    def clean(self):
        clean(OutputFolder(self.out), 99, dry_run=False)
        return self.finish()

    def move(self):
        self.out = Path(shutil.move(self.out, f"moved-{self.rng.random()}"))
        return self.finish()

    def check(self):
        results = self.results()
        assert {record.name for record in results} == self.launched.keys()
        assert {record.status for record in results} <= {"done", "stopped"}
        for record in (record for record in results if record.eval_mean is not None):
            assert record.steps == record.eval_mean, "the steps that are reported are those that were trained"
            assert record.metrics["worth"] == self.launched[record.name], "a name means the body last launched"
        tables = list(results.rankings().values())
        (first,) = (table for table in tables if "payload" not in table[0].runs[0].task)
        cells = 2 if self.job == "grid" else 1
        assert sorted(robot.name for robot in first) == sorted([*self.launched] * cells), "each is listed once"
        for table in tables:
            assert len({(robot.name, robot.runs[0].settings["ppo"]["gamma"]) for robot in table}) == len(table)
            self._check_rivals([robot for robot in table if robot.rank])
            if self.job == "tasks":
                assert all(robot.score <= len(table) for robot in table if robot.rank), "a mean rank is among rivals"
            assert not self.dropped & {robot.name for robot in table if robot.rank}

    def _check_rivals(self, rivals):
        settings = defaultdict(set)
        for robot in rivals:
            tasks = defaultdict(set)
            for run in robot.runs:
                flat = {**run.settings, **run.settings["ppo"], "ppo": None, "gamma": None}
                task = run.combined and run.combined["task"]
                settings[task].add(repr({name: value for name, value in flat.items() if name not in OF_GOING_ON}))
                tasks[task].add((run.seed, run.planned_steps))
            assert len(tasks) == (2 if self.job == "tasks" else 1)
            assert len(set(map(frozenset, tasks.values()))) == 1, "its tasks have had the same seeds and steps"
            assert len({steps for own in tasks.values() for _, steps in own}) == 1
        assert all(len(each) == 1 for each in settings.values()), "rivals have the same settings"


COMMANDS = ["launch", "edit", "add", "finish", "more_steps", "more_steps", "more_seeds", "a_payload"]
COMMANDS += ["drop", "clean", "move"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEQUENCES", 2))))
@pytest.mark.parametrize("job", JOBS)
def test_after_any_commands_the_folder_tells_the_truth(tmp_path, monkeypatch, job, seed):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(f"{job} {seed}")
    folder = Folder(job, rng, monkeypatch)
    for name in ["launch", *rng.choices(COMMANDS, k=7)]:
        print(name)
        command = getattr(folder, name)()
        if rng.random() < 0.4:
            folder.run(command, stop_after=rng.randint(1, 4))
            folder.run(rng.choice([command, folder.finish()]))
        else:
            folder.run(command)
        folder.check()
        before = [(record.name, record.run_id) for record in folder.results()]
        assert folder.run(command) == folder.run(folder.finish()) == [], "repeating it does nothing"
        assert sorted((record.name, record.run_id) for record in folder.results()) == sorted(before)
