"""`ethosuc boards`."""

import click

from ethosuc.target.board import board_names, built_in_file, read_board


@click.command("boards")
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the boards that --board knows. None of their figures has been tried on its board.

    With NAME, print that board's file: its sources, and a start for a board of your own.
    """
    if name:
        click.echo(built_in_file(name).decode(), nl=False)
        return
    boards = [read_board(each) for each in board_names()]
    width = max(len(board.name) for board in boards)
    for board in boards:
        click.echo(f"{board.name:{width}}  {board.accelerator.name:14} {board.description}")
