"""A run's requests as OpenTelemetry metrics, under the GenAI semantic conventions."""

from opentelemetry.metrics import Meter

from gofer.core import events as ev
from gofer.core.run import Run
from gofer.runtime.log_writer import Listener

_PROVIDERS = {"azure": "azure.ai.openai", "gemini": "gcp.gemini", "xai": "x_ai"}
"""Those whose name in the conventions is not gofer's."""


class Metrics:
    def __init__(self, meter: Meter) -> None:
        self.tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            "Number of input and output tokens used.",
            explicit_bucket_boundaries_advisory=[4**n for n in range(14)],
        )
        self.duration = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            "GenAI operation duration.",
            explicit_bucket_boundaries_advisory=[0.01 * 2**n for n in range(14)],
        )

    def listener(self) -> Listener:
        """Make one for a session."""
        asked: dict[ev.Scope, ev.Requested] = {}

        def read(event: ev.Event, run: Run) -> None:
            if isinstance(event, ev.Requested | ev.Replied | ev.Failed | ev.Stopped):
                if request := asked.pop(event.scope, None):
                    self.duration.record(max(event.at - request.at, 0), _outcome(request, event))
                if isinstance(event, ev.Requested):
                    asked[event.scope] = event
            # What a tool spent is left out, or its own agent would count twice.
            if isinstance(event, ev.Replied) or (
                isinstance(event, ev.Spent) and event.call == ev.NO_CALL
            ):
                self._count(event)

        return read

    def _count(self, event: ev.Replied | ev.Spent) -> None:
        if not (usage := event.usage).estimated:  # the conventions forbid a guess
            for kind, count in ("input", usage.input_tokens), ("output", usage.output_tokens):
                self.tokens.record(count, _about(event) | {"gen_ai.token.type": kind})


def _outcome(request: ev.Requested, end: ev.Event) -> dict[str, str]:
    if isinstance(end, ev.Replied):
        return _about(end)  # which names a fallback, if that replied
    # Two requests with no reply between them mean that the first overflowed.
    error = "context_overflow" if isinstance(end, ev.Requested) else "model_error"
    return _about(request) | {"error.type": end.reason if isinstance(end, ev.Stopped) else error}


def _about(event: ev.Requested | ev.Replied | ev.Spent) -> dict[str, str]:
    about = {"gen_ai.operation.name": "chat", **model_attributes(event.model)}
    if isinstance(event, ev.Replied) and event.reported_model:
        about["gen_ai.response.model"] = event.reported_model
    return about


def model_attributes(name: str) -> dict[str, str]:
    provider, _, model = name.partition(":")
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model or provider,
    }
