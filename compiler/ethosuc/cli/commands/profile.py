"""`ethosuc profile`."""

import os

import click

from ethosuc.cli.inputs import read_file
from ethosuc.cli.output import write_files
from ethosuc.outputs.html.timings import read_log, with_times


@click.command("profile")
@click.argument("report")
@click.argument("log")
@click.option(
    "--output", metavar="FILE", help="The page to write. The default is NAME_measured.html."
)
def command(report: str, log: str, output: str | None) -> None:
    """Put the times from a board's log beside the estimates of an HTML report.

    LOG is any text that has the lines of NAME_print_profile(). The new page goes beside REPORT.
    """
    page = read_file(report, "report", 256).decode(errors="replace")
    times = read_log(page, read_file(log, "log", 256).decode(errors="replace"))
    output = output or f"{os.path.splitext(report)[0]}_measured.html"
    folder, name = os.path.split(output)
    write_files(folder or os.curdir, {name: with_times(page, times).encode()}, [log])
    for step, (runs, microseconds) in sorted(times.items()):
        click.echo(f"step {step}: {microseconds:,.2f} us, the mean of {runs:,}")
    click.echo(f"Written: {output}")
