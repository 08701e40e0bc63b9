"""The loop. Every run of every agent goes through it, sync or async, new or resumed."""

import time

from gofer.core.approvals import Pending
from gofer.core.events import Finished, Stopped
from gofer.core.run import Plan
from gofer.drivers.jobs import Flow
from gofer.runtime.calling import make_calls
from gofer.runtime.frame import Frame
from gofer.runtime.planning import plan


def advance(frame: Frame) -> Flow[list[Pending]]:
    """Carry a run on until it ends or needs a person. Return what that person must decide."""
    while frame.run.status == "running":
        match frame.run.next(frame.limits, time.time()):
            case Plan():
                yield from plan(frame)
            case Finished() | Stopped() as ending:
                frame.record(ending)
            case calls:
                if pending := (yield from make_calls(frame, calls, advance)):
                    return pending
    return []
