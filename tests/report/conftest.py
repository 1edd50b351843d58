import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report.sweeps import HOSTILE
from tests.support import Cli, worm


@pytest.fixture(scope="session")
def trained(tmp_path_factory, _own_leases):
    """A command whose `runs` folder holds three robots with two seeds each, and two broken files."""
    folder = tmp_path_factory.mktemp("trained")
    files = {"worm": worm(), "weak": worm(1), HOSTILE: worm(12), "torn1": "<mujoco>", "torn2": "<mujoco>"}
    for name, text in files.items():
        (folder / f"{name}.xml").write_text(text)
    flags = ("--ppo", "n_steps=128", "--env-kwarg", "episode_seconds=2", "--eval-episodes", "1", "--tensorboard")
    with Cli(folder) as command:
        command("launch", ".", "--steps", "512", "--seeds", "2", "--engine", "fused", *flags, status=1)
        yield command


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("chromium", path="/usr/bin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def open_report(browser):
    """Opens a file offline. The test fails if the page throws, opens a dialog or asks for another file."""
    context, problems = browser.new_context(offline=True), []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((path.as_uri(), "data:")) or problems.append(sent.url))
        page.goto(path.as_uri(), timeout=120_000)
        return page

    yield open_page
    context.close()
    assert not problems
