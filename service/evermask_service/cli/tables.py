"""Tables on the terminal."""

from collections.abc import Sequence


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str = "") -> None:
    """Only the last column is ever folded, and only on a terminal, so that names and ids can be copied."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None)
    for column in table.columns[:-1]:
        column.no_wrap = True
    table.columns[-1].overflow = "fold"
    for row in rows:
        table.add_row(*(f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row))
    console = Console(markup=False, emoji=False)
    console.width = console.width if console.is_terminal else 1000
    console.print(table if rows else if_empty)
