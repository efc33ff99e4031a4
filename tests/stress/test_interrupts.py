"""Ctrl-C ends a long-running command with a short message and no traceback."""

import subprocess
import sys

import pytest

# The signal is sent once a worker thread exists, so that it arrives during the computation on a machine of any speed.
INTERRUPTED_COMMAND_SCRIPT = """
import os, signal, threading, time
from foldwise._cli import main

def send_interrupt():
    while threading.active_count() < 3:
        time.sleep(0.01)
    time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=send_interrupt, daemon=True).start()
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send SIGINT on Windows")
@pytest.mark.parametrize("command", ["evaluate --repeats 1000000", "coverage --n 5000 --trials 1000000 --repeats 1000"])
def test_interrupt_exits_without_traceback(command):
    arguments = [sys.executable, "-c", INTERRUPTED_COMMAND_SCRIPT, *command.split(), "--jobs", "2"]
    process = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert process.returncode == 130
    assert process.stdout == ""
    assert process.stderr.split()[-1] == "Interrupted."
    assert "Traceback" not in process.stderr
