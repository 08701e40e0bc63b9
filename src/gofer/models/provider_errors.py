"""What a server's error means: wait and retry, shrink the request, ask another way, or stop."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from gofer.core.errors import ContextOverflow, ModelError, RateLimitError, TransientError
from gofer.core.text import as_text
from gofer.models.presets import Quirk

LONGEST_ERROR = 20_000


def _any_of(*patterns: str) -> str:
    return "|".join(patterns)


def _codes(*numbers: int) -> str:
    """GLM and MiniMax number their errors, and word them by language and region."""
    return rf'"(status_)?code": "?({"|".join(map(str, numbers))})\b'


# Patterns are matched against the whole error in lower case, so that codes and types count too.
_TOO_LONG = _any_of(
    r"context_(length|window)_exceeded|exceed_context_size|request_too_large",
    r"(prompt|input) (is )?too long|maximum (context|prompt|(allowed )?input) length",
    r"(exceed|longer than|greater than)[\w ']{0,30}context (window|limit|size|length)",
    r"context (window|limit|size|length) (is |has been )?exceed|context (the )?overflows",
    r"(prompt|input)( tokens?| length| token count)?( of)?[ (\d)]* exceed",
    r"exceeds the maximum number of tokens|longer than the maximum model length",
    r"range of input length|model token limit|exceed max message tokens",  # Qwen, Kimi, Doubao
    r"max_seq_len|max_prompt_tokens|reduce the length of the messages",  # SiliconFlow, Groq
    r"(prompt|输入|上下文).{0,6}(超长|过长|长度超)|超[过出].{0,12}上下文",
    _codes(1261),
)
_ABOVE_WHOLE_LIMIT = r"request too large for"  # one request needs more than a minute's tokens
_NO_CREDIT = _any_of(
    r"insufficient[_ ](quota|balance)|credit_balance|spend_limit|usage_limit_exceeded",
    r"billing_error|arrearage|exceeded_current_quota_error|余额不足",
    r"quotaid\W+\w*perday|free-models-per-day",
    _codes(1008, 1113, 1304, 1308, 1309, 1310, 1311, 2056),
)
_QWEN_THROTTLE = "error-code#token-limit"  # sent as `insufficient_quota`, though it passes
_RATE_LIMIT = _any_of(r"rate.?limit|too many requests", _codes(1002, 1302, 1303, 1305))
_BAD_REQUEST = _any_of(
    r"invalid[_ ](request|prompt|api[_ ]key|param)|(authentication|permission|not_found)_error",
    _codes(1004, 1301),
)
_FILTERED = r"sensitive.words.detected|input new_sensitive"  # relays and MiniMax send these as 500
_LACKING = r"not implemented|unsupported"
_TOO_MANY_TOOLS = _any_of(
    r"\btools(?![.\[]\d).{0,80}\b(128|too long|maximum number)\b",
    r"(too many|more than \d+|at most \d+|maximum (number )?of( \d+)?) (tools|functions)",
)
_TOOLS = r"\b(tools?( use| call\w*)?|functions?( call\w*)?)\b"
_FEW_WORDS = r"[\w\s'`]{0,30}"
_SIGNS = {
    Quirk.RESPONSES: r"v1/responses|responses (api|endpoint)|chatcompletion operation does not",
    Quirk.BINDS_THINKING: r"bound to a different conversation",
    Quirk.ONLY_STREAMS: r"non-streaming calls|only supports? stream",
    Quirk.COMPLETION_TOKENS: r"max_completion_tokens",
    Quirk.WANTS_REASONING: r"reasoning_content.{0,60}passed back",
    Quirk.WANTS_CALL_REASONING: r"reasoning_content is missing",
    Quirk.WANTS_SIGNATURE: r"missing a thought.signature",
    Quirk.ASCII_ARGUMENTS: r"property keys should match",
    Quirk.SHORT_DESCRIPTIONS: r"function\.description\W+string too long",
    Quirk.SHORT_IDS: r"tool call id was|(tool_calls\[\d+\]\.id|tool_call_id)\W+string too long",
    Quirk.ALTERNATING_ROLES: r"unexpected role .user. after|roles must alternate|successive user",
    Quirk.NO_STREAM_OPTIONS: r"stream_options",
    Quirk.NO_SCHEMA: r"response_format|json_schema|text\.format",
    Quirk.BASIC_TOOL_SCHEMAS: r"function_?declarations|function\.parameters|schema for function",
    Quirk.NO_TOOL_CHOICE: r"tool_choice|tool choice must",
    Quirk.NO_STOP: r"\bstop\b",
    Quirk.NO_TEMPERATURE: r"\b(temperature|top_p)\b.{0,30}(not support|deprecated|only [\d.]+ is)",
    Quirk.NO_IMAGES: _any_of(
        r"(not|n['’]t|that|to) (support|accept)[\w\s'`]{0,12}(image(?! format| type)|vision)",
        r"image(s|_url| inputs?)?['`]? (is|are) (not|only) supported",
        r"not (a|support) (multi-?modal|vlm|vision)|missing data required for image",
        r"unknown variant .image_url|unexpected item type in content|content\.type",
        r"不支持.{0,6}(图[片像](?!格式)|多模态|视觉)",
    ),
    Quirk.ONE_SYSTEM_MESSAGE: r"system message|unexpected role .system.",
    Quirk.NO_TOOLS: _any_of(
        rf"(not|n['’]t|that) (support|accept|allow){_FEW_WORDS}{_TOOLS}",
        rf"un(supported|recognized|known) (request|field|param|arg|name)[^.]{{0,30}}{_TOOLS}(?!\[)",
        rf"{_TOOLS}{_FEW_WORDS}(disabled|(not |un)(supported|enabled|allowed|available))",
        r""""param": "tools"|tools['"][])]|tools: extra inputs""",  # a validator points at it
        r"不支持.{0,6}(工具|函数|tool|function)|enable-auto-tool-choice|requires --jinja",
    ),
}
"""The words that point to each quirk. The mildest remedies come first."""


class ProviderError(Exception):
    """An error from a server. One inside a reply or a stream has the status 200."""

    def __init__(self, body: Any, status: int = 200) -> None:
        if isinstance(body, list) and body:  # as Google wraps it
            body = body[0]
        error = body
        if isinstance(body, dict):
            error = body.get("error") or body.get("base_resp") or body
        fields = error if isinstance(error, dict) else {"message": error}
        whole = json.dumps(error, ensure_ascii=False)
        message = fields.get("message") or (whole if error else "no reason given")
        match fields:
            case {"metadata": {"raw": cause}} if cause:  # OpenRouter passes on its provider's
                message = f"{message}: {as_text(cause)}"
        super().__init__(message)
        self.text = whole[:LONGEST_ERROR].replace('\\"', "'").lower()
        self.words = str(message).lower()
        code = str(fields.get("code"))
        self.bad_call: str | None = None
        """What the model wrote, if the server checks calls itself, as Groq does, and refused it."""
        if code in ("tool_use_failed", "output_parse_failed") or "failed_generation" in fields:
            self.bad_call = as_text(fields.get("failed_generation") or "")
        self.status = int(code) if status == 200 and re.fullmatch(r"[45]\d\d", code) else status

    def suggested_quirks(self) -> list[Quirk]:
        """The quirks that might explain this, unless it is about the account, load or length."""
        if self.is_about_access() or self.is_overflow() or self.has_too_many_tools():
            return []
        return [quirk for quirk, sign in _SIGNS.items() if re.search(sign, self.text)]

    def is_about_access(self) -> bool:
        return self.status in (401, 402, 429, 503)

    def has_too_many_tools(self) -> bool:
        return self.status == 400 and bool(re.search(_TOO_MANY_TOOLS, self.text))

    def as_error(self, headers: Mapping[str, str]) -> ModelError:
        if self.is_overflow():
            return ContextOverflow(str(self))
        if self.has_too_many_tools():
            return ModelError(f"{self} (Give the agent fewer tools, or leave tool_search on.)")
        if not self.is_transient(headers):
            error = ModelError(str(self))
            error.blames_content = not (
                self.status in (401, 402, 404) or re.search(_NO_CREDIT, self.text)
            )
            return error
        is_limit = self.status == 429 or re.search(_RATE_LIMIT, self.text)
        kind = RateLimitError if is_limit else TransientError
        return kind(str(self), self.retry_after(headers))

    def is_overflow(self) -> bool:
        if self.status == 429:  # limits on tokens by the minute are worded much like a full context
            return bool(re.search(_any_of(_ABOVE_WHOLE_LIMIT, _codes(1261)), self.text))
        return self.status == 413 or bool(re.search(_TOO_LONG, self.text))

    def is_unsupported(self) -> bool:
        """Whether the server may lack the route, or a part of the request's format."""
        is_lacking = self.status in (400, 404, 405, 415, 422, 501) or re.search(_LACKING, self.text)
        return bool(is_lacking) and not self.is_overflow()

    def is_transient(self, headers: Mapping[str, str]) -> bool:
        if self.bad_call is not None:
            return True
        if advice := headers.get("x-should-retry"):
            return advice == "true"
        if re.search(_FILTERED, self.text):
            return False
        if re.search(_NO_CREDIT, self.text):
            return _QWEN_THROTTLE in self.text
        if self.status == 200:
            return not re.search(_BAD_REQUEST, self.text)
        return self.status in (408, 409, 429) or self.status >= 500

    def retry_after(self, headers: Mapping[str, str]) -> float | None:
        with suppress(KeyError, ValueError):
            return max(0, float(headers["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return max(0, float(headers["retry-after"]))
        with suppress(KeyError, ValueError, OverflowError):
            return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
        delay = re.search(r'"retrydelay": "(\d+\.?\d*)s"', self.text)
        return float(delay[1]) if delay else None
