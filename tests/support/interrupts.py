"""Stop a call between any two of its instructions."""

import itertools
import sys


def before_each_instruction(hook, call):
    """CPython handles signals before some instructions only. Which ones depends on its version."""

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode":
            hook()
        return trace

    previous = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python reports none unless some frame asked beforehand.
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(previous)


def is_interrupted(call, point):
    steps = itertools.count()

    def interrupt():
        if next(steps) == point:
            raise KeyboardInterrupt

    try:
        before_each_instruction(interrupt, call)
    except KeyboardInterrupt:
        return True
    return False
