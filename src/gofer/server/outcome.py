"""How a run turned out, for protocols that can only answer in words."""

from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.runtime.face import Face
from gofer.runtime.result import STOPPED, WAITING


def outcome(face: Face, run: Run) -> str:
    if run.status == "stopped":
        return STOPPED[run.reason]
    if run.status != "paused":
        return as_text(face.output_of(run))
    run_id = run.started.run_id
    calls = " ".join(f"A call of {call.tool} {WAITING[call.kind]}." for call in run.pending)
    return (
        f"Run {run_id} is paused. {calls} A person can decide in gofer's web page, "
        f"or with `gofer runs approve {run_id}` or `gofer runs deny {run_id}`."
    )
