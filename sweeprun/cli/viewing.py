"""The commands that look at an output folder. Each imports what it needs when it runs."""

import click

from sweeprun.cli.flags import folder_argument, json_flag


@click.command()
@folder_argument
@json_flag
def status(folder: str, as_json: bool) -> None:
    """Show how far a sweep has got."""
    from sweeprun.cli.terminal import stdout
    from sweeprun.store.layout import OutputFolder
    from sweeprun.store.view import FolderView

    stdout.json_array([record.to_dict() for record in FolderView(OutputFolder(folder).open_existing()).read()])


COMMANDS = (status,)
