"""The providers that gofer knows by name and by address, and the ways in which servers differ."""

from dataclasses import dataclass
from enum import Flag, auto
from fnmatch import fnmatchcase
from urllib.parse import urlsplit


class Quirk(Flag):
    """What a server needs. A preset lists those known ahead, and its errors can reveal more."""

    NONE = 0
    RESPONSES = auto()
    """Requests must go to the Responses API in place of Chat Completions."""
    NO_TOOLS = auto()
    """Tools must be described in the prompt, and called in the text."""
    NO_TOOL_CHOICE = auto()
    """The choice of tool can only be steered by the tools offered and by the prompt."""
    BASIC_TOOL_SCHEMAS = auto()
    """Tools' schemas may use only a few keywords."""
    NO_SCHEMA = auto()
    """The answer's schema cannot be enforced."""
    NO_STREAM_OPTIONS = auto()
    NO_STOP = auto()
    """Nothing is lost by leaving `stop` out, since the reply is cut in the client too."""
    NO_TEMPERATURE = auto()
    """The model takes neither `temperature` nor `top_p`."""
    NO_IMAGES = auto()
    NO_PDFS = auto()
    ONE_SYSTEM_MESSAGE = auto()
    ONLY_STREAMS = auto()
    COMPLETION_TOKENS = auto()
    """The cap on output is called `max_completion_tokens`."""
    WANTS_REASONING = auto()
    """Every assistant message needs `reasoning_content`, if only an empty one."""
    WANTS_CALL_REASONING = auto()
    """Every message with calls needs a `reasoning_content` that is not empty."""
    WANTS_THINK_TAGS = auto()
    """Reasoning that came in `<think>` tags must go back in them."""
    WANTS_SIGNATURE = auto()
    """Every turn's first call needs a thought signature, if only the placeholder."""
    BINDS_THINKING = auto()
    """Signed thinking is refused once anything before it has changed, unless it may be dropped."""
    ASCII_ARGUMENTS = auto()
    """The names of tools' arguments may have only ASCII letters, digits and `_.-`."""
    SHORT_DESCRIPTIONS = auto()
    """A tool's description may have only 1,024 characters."""
    SHORT_IDS = auto()
    """The id of a call must be nine letters and digits."""
    ALTERNATING_ROLES = auto()
    """A user's message may follow neither a result nor another user's message."""
    MARKS_CACHE = auto()
    """Claude caches nothing here unless it is sent `cache_control`."""

    def __contains__(self, other: "Quirk") -> bool:
        """Without `Flag`'s check of the type, as each request asks this some twenty times."""
        return self._value_ & other._value_ == other._value_


@dataclass(frozen=True)
class Preset:
    name: str
    base_url: str
    """Empty if each customer has an address of their own."""
    prefixes: tuple[str, ...]
    """Of the environment variables `PREFIX_API_KEY` and `PREFIX_BASE_URL`. The first set wins."""
    quirks: Quirk = Quirk.NONE
    hosts: tuple[str, ...] = ()
    """Patterns of the addresses by which the provider is recognised under the name `openai`."""
    wire: str = "chat"
    needs_key: bool = True
    takes_pdfs: bool = False
    price_list: str = ""
    """The provider's id in the price list, where that is not its name."""

    @property
    def caches(self) -> bool:
        """All the services here bill a repeated start at less. Of other servers it is not known."""
        return self.needs_key and self is not COMPATIBLE


def _loopback(port: int) -> tuple[str, ...]:
    return f"localhost:{port}", f"127.0.0.1:{port}"


# fmt: off
PRESETS = {preset.name: preset for preset in (
    Preset("openai", "https://api.openai.com/v1", ("OPENAI",),
           Quirk.COMPLETION_TOKENS, hosts=("api.openai.com",), wire="responses", takes_pdfs=True),
    Preset("anthropic", "https://api.anthropic.com", ("ANTHROPIC",),
           Quirk.ASCII_ARGUMENTS, wire="messages", takes_pdfs=True),
    Preset("azure", "", ("AZURE_OPENAI",),
           hosts=("*.openai.azure.com", "*.services.ai.azure.com",
                  "*.cognitiveservices.azure.com"), takes_pdfs=True),
    Preset("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", ("GEMINI",),
           Quirk.WANTS_SIGNATURE, hosts=("generativelanguage.googleapis.com",)),
    Preset("xai", "https://api.x.ai/v1", ("XAI",), hosts=("api.x.ai",)),
    Preset("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER",),
           Quirk.NO_SCHEMA | Quirk.MARKS_CACHE,
           hosts=("openrouter.ai", "*.openrouter.ai"), takes_pdfs=True),
    Preset("deepseek", "https://api.deepseek.com", ("DEEPSEEK",),
           Quirk.NO_SCHEMA | Quirk.WANTS_REASONING, hosts=("api.deepseek.com",)),
    Preset("qwen", "https://dashscope.aliyuncs.com/compatible-mode/v1", ("DASHSCOPE",),
           Quirk.NO_SCHEMA | Quirk.ONLY_STREAMS,
           hosts=("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com",
                  "dashscope-us.aliyuncs.com", "*.maas.aliyuncs.com")),
    Preset("glm", "https://open.bigmodel.cn/api/paas/v4", ("ZHIPUAI", "ZAI", "GLM"),
           Quirk.NO_SCHEMA | Quirk.NO_TOOL_CHOICE,
           hosts=("open.bigmodel.cn", "api.z.ai"), price_list="zhipuai"),
    Preset("kimi", "https://api.moonshot.cn/v1", ("MOONSHOT", "KIMI"),
           Quirk.NO_SCHEMA | Quirk.WANTS_CALL_REASONING,
           hosts=("api.moonshot.cn", "api.moonshot.ai", "api.kimi.com"), price_list="moonshotai"),
    Preset("doubao", "https://ark.cn-beijing.volces.com/api/v3", ("ARK",),
           Quirk.NO_SCHEMA, hosts=("ark.*.volces.com", "ark.*.bytepluses.com")),
    Preset("minimax", "https://api.minimaxi.com/v1", ("MINIMAX",),
           Quirk.NO_SCHEMA | Quirk.WANTS_THINK_TAGS, hosts=("api.minimaxi.com", "api.minimax.io")),
    Preset("siliconflow", "https://api.siliconflow.cn/v1", ("SILICONFLOW",),
           Quirk.NO_SCHEMA, hosts=("api.siliconflow.cn", "api.siliconflow.com")),
    Preset("ollama", "http://localhost:11434/v1", ("OLLAMA",),
           Quirk.NO_TOOL_CHOICE, hosts=_loopback(11434), needs_key=False),
    Preset("lmstudio", "http://localhost:1234/v1", ("LM_STUDIO", "LMSTUDIO"),
           hosts=_loopback(1234), needs_key=False),
    Preset("vllm", "http://localhost:8000/v1", ("VLLM",), needs_key=False),
    Preset("llamacpp", "http://127.0.0.1:8080/v1", ("LLAMA",), needs_key=False),
)}
# fmt: on

COMPATIBLE = Preset("openai", "", ("OPENAI",), Quirk.NO_SCHEMA, takes_pdfs=True)
"""Any other server that is reached as `openai`."""


def preset_at(base_url: str) -> Preset:
    """Whose server this is, for programs that reach every provider through OpenAI's settings."""
    host = urlsplit(base_url).netloc.lower().removesuffix(":443")
    for preset in PRESETS.values():
        if any(fnmatchcase(host, pattern) for pattern in preset.hosts):
            return preset
    return COMPATIBLE
