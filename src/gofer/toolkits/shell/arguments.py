"""What a model may give the shell."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from gofer.parsing.lenient_json import read_json
from gofer.toolkits.shell.background import LIFETIME


def _one_script(commands: object) -> object:
    # A text agent writes a list as text. The shell's own bracket is always followed by a space.
    if isinstance(commands, str) and commands.startswith(('["', "['")):
        with suppress(ValueError):
            commands = read_json(commands)
    return "\n".join(map(str, commands)) if isinstance(commands, list) else commands


def arguments(max_timeout: float, with_read_only: bool) -> Any:
    class Arguments(BaseModel):
        # A model is offered only text, for small ones split a command into a list of its words.
        commands: Annotated[str, BeforeValidator(_one_script)]
        timeout: float | None = None
        background: bool = False

        @model_validator(mode="after")
        def within_limits(self) -> Self:
            most = max(LIFETIME, max_timeout) if self.background else max_timeout
            if self.timeout is not None and not 0 < self.timeout <= most:
                raise ValueError(f"timeout is in seconds, above 0 and at most {most:g}")
            return self

    class Asking(Arguments):
        read_only: bool | None = Field(
            None, description="True runs it without asking the user, but unable to write files."
        )

    return Asking if with_read_only else Arguments
