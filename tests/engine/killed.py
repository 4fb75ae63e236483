"""A run that kills itself at a given moment, for test_resume.py to start in processes of its own."""

import os
import signal
import sys

import torch

import tlkit

ENGINE = os.path.dirname(tlkit.__file__)  # noqa: PTH120


def run(flags, function=None, entry=1, call=0):
    """SIGKILL comes at the `call`th call or return, in any code, after tlkit's `function` begins an `entry`th time."""
    torch.set_num_threads(1)
    left = call

    def counting(frame, event, argument):
        nonlocal left
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def waiting(frame, event, argument):
        nonlocal entry
        if event == "call" and frame.f_code.co_qualname == function and frame.f_code.co_filename.startswith(ENGINE):
            entry -= 1
            sys.setprofile(waiting if entry else counting)

    sys.setprofile(waiting if function else None)
    tlkit.pretrain(**flags)
