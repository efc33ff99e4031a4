"""The entry point of the `foldwise` command: it dispatches to a subcommand, and maps exceptions to exit statuses.

Imports take most of a short run, so this package imports NumPy, numba and the rest of foldwise only inside the
functions that need them.
"""

import os
import signal
import sys
import traceback
from importlib import import_module
from typing import Any, NoReturn

import click

from .._errors import MODEL_FAILURE_PREFIX, InputError
from .output import print_diagnostic, redirect_to_devnull
from .signals import SignalInterrupt, handle_termination_signals

# In the order of `foldwise --help`. The command "sample-size" is `run_sample_size` in commands/sample_size.py.
_COMMAND_NAMES = (
    "evaluate",
    "coverage",
    "interval",
    "score",
    "compare",
    "benchmark",
    "permutation-test",
    "learning-curve",
    "fit",
    "predict",
    "sample-size",
    "compile",
)

_EXIT_INVALID_INPUT = 2
_EXIT_INTERNAL_ERROR = 70  # EX_SOFTWARE in sysexits.h
_EXIT_SIGNAL_BASE = 128  # plus the signal's number, as a shell reports it
_SIGPIPE = 13  # `signal.SIGPIPE` does not exist on Windows


class _LazyCommandGroup(click.Group):
    """A group that imports a subcommand's module only when the subcommand is requested."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_NAMES:
            return None
        module_name = cmd_name.replace("-", "_")
        module = import_module(f"{__name__}.commands.{module_name}")
        return getattr(module, f"run_{module_name}")

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, command_arguments = super().resolve_command(ctx, args)
        if command is not None:
            context = click.Context(command, ctx, name, **command.context_settings)
            _reject_repeated_options(command, context, command_arguments)
        return name, command, command_arguments

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with status 1, which is reserved for a failed gate
            redirect_to_devnull(sys.stdout)
            return _EXIT_SIGNAL_BASE + _SIGPIPE


def _reject_repeated_options(command: click.Command, context: click.Context, arguments: list[str]) -> None:
    """Raise `InputError` if a single-valued option is repeated, since click would silently keep its last value."""
    _, _, occurrences = command.make_parser(context).parse_args(list(arguments))
    for parameter in occurrences:
        if not isinstance(parameter, click.Option) or parameter.multiple or parameter.is_flag:
            continue
        occurrence_count = occurrences.count(parameter)
        if occurrence_count > 1:
            raise InputError(f"{parameter.opts[0]} takes one value, got {occurrence_count}; pass it only once.")


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="foldwise")
def foldwise() -> None:
    """Estimate a classifier's error with a confidence interval, and measure that interval's coverage.

    Start with `foldwise evaluate FILE`, or with `foldwise evaluate` alone for built-in data.
    """


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run the command with `arguments`, by default those of `sys.argv`, and exit.

    The exit status is 0 for success, 1 for a failed gate, 2 for invalid input (with a one-line message), 70 for an
    internal error (with a traceback), or 128 plus the number of a terminating signal.
    """
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if not arguments:
        # On Windows, click expands wildcards only if it reads `sys.argv` itself, which it does for None.
        arguments = None if sys.argv[1:] else ["--help"]
    try:
        with handle_termination_signals():
            sys.exit(foldwise.main(arguments, "foldwise", standalone_mode=False))
    except click.Abort as abort:  # click raises it from a `KeyboardInterrupt`
        cause = abort.__cause__
        signal_number = cause.signal_number if isinstance(cause, SignalInterrupt) else signal.SIGINT
        print_diagnostic("Interrupted.")
        sys.exit(_EXIT_SIGNAL_BASE + signal_number)
    except Exception as error:
        message = _format_user_error(error)
        if message is None:
            traceback.print_exc()
            sys.exit(_EXIT_INTERNAL_ERROR)
        print_diagnostic(f"Error: {message}")
        sys.exit(_EXIT_INVALID_INPUT)


def _format_user_error(error: Exception) -> str | None:
    """Return a one-line message for an error that the user can correct, or None for an internal error."""
    notes = getattr(error, "__notes__", ())
    if isinstance(error, click.UsageError):
        return _format_usage_error(error)
    if isinstance(error, InputError):
        return " ".join([str(error), *notes])
    if isinstance(error, OSError):
        path_suffix = f" {os.fsdecode(error.filename)}" if error.filename else ""
        return f"Cannot read or write{path_suffix}: {error.strerror or error}. Check the path and the free disk space."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows, columns, repeats or --jobs."
    if any(note.startswith(MODEL_FAILURE_PREFIX) for note in notes):
        lines = str(error).strip().splitlines()
        reason = lines[0].rstrip(".") if lines else ""
        return " ".join([f"{type(error).__name__}: {reason}.", *notes])
    return None


def _format_usage_error(error: click.UsageError) -> str:
    message = error.format_message()
    if not message.endswith((".", "?", "?)")):
        message += "."
    command_path = error.ctx.command_path if error.ctx else "foldwise"
    return f"{message} See `{command_path} --help`."
