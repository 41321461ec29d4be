"""A stage with a progress bar on the terminal."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from wayforge_flows.stage import Stage, execute

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def execute_visibly(stage: Stage, also: Callable[[float], object] = lambda share: None) -> dict:
    """`also` hears of each tenth of the way; where there is no terminal, the log does too."""
    columns = (
        TextColumn(f"{stage.name:<10}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    tenths = 0
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1)

        def advance(share: float) -> None:
            nonlocal tenths
            bar.update(task, completed=share)
            if int(share * 10) > tenths:
                tenths = int(share * 10)
                also(share)
                if not console.is_terminal and share < 1:
                    console.print(f"{stage.name:<10} {share:.0%}")

        manifest = execute(stage, advance)
    console.print(
        f"{stage.name:<10} " + ("up to date" if manifest["reused"] else f"done in {manifest['seconds']:.0f} s")
    )
    return manifest
