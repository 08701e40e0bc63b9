"""Ollama drops the oldest messages of a long request without a word, so it is asked its window."""

import json
from collections.abc import Iterator
from contextlib import suppress

from gofer.core.errors import ContextOverflow, ModelError
from gofer.core.events import Token
from gofer.models.exchange import Exchange, log
from gofer.models.model import Reply
from gofer.models.provider_errors import ProviderError
from gofer.models.transport.route import Route

SHORT = 1_024
"""A request of so few tokens is far from filling any window."""
ADVICE = "Set OLLAMA_CONTEXT_LENGTH on the server to give it a larger context."


class OllamaExchange(Exchange):
    """Holds back the reply to a long request, until `/api/ps` has listed the loaded models."""

    def begin(self) -> tuple[Route, dict[str, str], bytes, float]:
        route, headers, body, seconds = super().begin()
        if not self.earlier:
            return route, headers, body, seconds
        return Route(route.url.rpartition("/v1/")[0] + "/api/ps"), headers, b"", min(seconds, 5)

    def finish(self, reply: Reply) -> Iterator[Reply]:
        if self.request.estimated_tokens > SHORT and "/v1/" in self.endpoint.url(self.wire.path):
            self.earlier = reply
        else:
            yield from super().finish(reply)

    def end(self) -> Iterator[Token | Reply]:
        return self.checked(self.earlier) if self.earlier else super().end()

    def recover(self, error: ProviderError | ModelError) -> Iterator[Reply]:
        if self.earlier and not isinstance(error, ContextOverflow):
            return self.checked(self.earlier)
        return super().recover(error)

    def checked(self, reply: Reply) -> Iterator[Reply]:
        with suppress(ValueError, LookupError, TypeError):  # an old server, or a proxy before it
            for model in json.loads(b"".join(self.pieces))["models"]:
                if model["name"].lower() in (name := self.model_name.lower(), f"{name}:latest"):
                    self.endpoint.window = int(model["context_length"])
        # Pictures are left out of the size, as models differ tenfold in what they take for one.
        files = sum(message.estimated_file_tokens for message in self.request.messages)
        window, size = self.endpoint.window, self.request.estimated_tokens - files
        if window and size * 3 // 4 > window:  # the estimate is meant to be on the high side
            raise ContextOverflow(f"The request does not fit in {window:,} tokens. {ADVICE}")
        if not window and reply.usage and reply.usage.input_tokens < size // 2:
            log.warning("%s seems to have read only a part of the request. %s", self.name, ADVICE)
        self.is_done = True
        yield reply
