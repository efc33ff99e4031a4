"""A progress bar on standard error, for long-running calls."""

import sys
import time
from importlib.util import find_spec
from typing import Any, Self

from .._formatting import escape_control_characters

_DISPLAY_DELAY_SECONDS = 1.0


class Progress:
    """A context manager that counts completed work toward `total`, and displays it as a bar.

    With `show=True` the bar appears at the first `advance`, and with False it never does. With None it appears after
    one second, and only in a terminal or a notebook.
    """

    def __init__(self, title: str, total: float, show: bool | None) -> None:
        self._title = title
        self._total = total
        self._completed = 0.0
        self._is_enabled = _is_interactive() if show is None else show
        self._display_time = time.monotonic() + (0 if show else _DISPLAY_DELAY_SECONDS)
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, amount: float = 1) -> None:
        """Record `amount` of completed work, in the units of `total`."""
        self._completed += amount
        if self._bar is None and self._is_enabled and time.monotonic() >= self._display_time:
            self._bar = _start_bar(self._title, self._total)
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._completed)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _start_bar(title: str, total: float) -> Any:
    """Display and return a `rich.progress.Progress` with one task."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    # In a notebook, rich needs ipywidgets. Without them it can redraw a line as on a terminal, but cannot erase it.
    is_missing_widgets = console.is_jupyter and find_spec("ipywidgets") is None
    if is_missing_widgets:
        console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=not is_missing_widgets and (console.is_terminal or console.is_jupyter),
        redirect_stdout=False,
        redirect_stderr=not is_missing_widgets,
    )
    bar.add_task(escape_control_characters(title), total=total)
    bar.start()
    return bar
