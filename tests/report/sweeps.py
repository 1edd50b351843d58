"""What the tests of the views share."""

# A formula, HTML, rich's markup, a Plotly template and an escape code, all in a legal file name.
HOSTILE = "=<img src=x onerror=alert(1)>[red]%{x}&amp;\x1b[2J"
HOSTILE_AS_SHOWN = HOSTILE.replace("\x1b", "\\x1b")


def names(page):
    return page.locator("#leaderboard .name").all_text_contents()


def legend(page):
    return page.locator("#curves .legendtext").all_text_contents()


def without_opengl(cli, tmp_path):
    """The environment of a machine where no backend loads."""
    for package in ("OpenGL", "glfw"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('not installed')")
    return {**cli.env, "PYTHONPATH": str(tmp_path)}
