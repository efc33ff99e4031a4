"""Convert SIGINT and SIGTERM to an exception, so that both run the same cleanup."""

import _thread
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_RETRY_DELAY_SECONDS = 0.02


class SignalInterrupt(KeyboardInterrupt):
    """A `KeyboardInterrupt` that records which signal caused it."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def handle_termination_signals() -> Iterator[None]:
    """Raise `SignalInterrupt` on SIGINT or SIGTERM within the block, even while numba compiles.

    An ignored signal stays ignored. Outside the main thread, where Python cannot set handlers, this has no effect.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    with ExitStack() as cleanup:
        for signal_number in signal.SIGINT, signal.SIGTERM:
            if is_main_thread and signal.getsignal(signal_number) != signal.SIG_IGN:
                previous_handler = signal.signal(signal_number, _raise_interrupt)
                cleanup.callback(signal.signal, signal_number, previous_handler)
        yield


def _raise_interrupt(signal_number: int, frame: FrameType | None) -> None:
    if _is_inside_llvm(frame):
        # LLVM's callbacks and destructors discard exceptions, so redeliver the signal until they have returned.
        threading.Timer(_RETRY_DELAY_SECONDS, _thread.interrupt_main, [signal_number]).start()
    else:
        raise SignalInterrupt(signal_number)


def _is_inside_llvm(frame: FrameType | None) -> bool:
    """Return whether `frame` or any of its callers belongs to llvmlite's bindings."""
    module_names = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
    return any(name.startswith("llvmlite.binding") for name in module_names)
