"""A shell for a model, confined to one folder."""

import asyncio
import os
import platform
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from gofer.core.context import Context
from gofer.core.errors import UsageError
from gofer.toolkits.folder import Folder
from gofer.toolkits.shell import environment, git, output, sandboxes
from gofer.toolkits.shell.access import Access, is_refusal
from gofer.toolkits.shell.arguments import arguments
from gofer.toolkits.shell.background import LIFETIME, Background
from gofer.toolkits.shell.instructions import setting_aside
from gofer.toolkits.shell.process import Launch, Process
from gofer.toolkits.shell.reading import seems_to_read
from gofer.tools.tool import Tool

__all__ = ["ShellTool"]

MAX_TIMEOUT = 600
_STARTING_SECONDS = 1
"""How long a background process is watched, so that an error at its start is in the result."""

_CONTROLS = "As a call of its own, `jobs` gives all of the output, and `kill %{}` stops it."

_JOB_CONTROL = re.compile(r"\s*(?:jobs(?: -l)?|kill(?: -(?:9|15|KILL|TERM))? %(\d{1,9}))\s*")
_SEEKS_A_PROCESS = re.compile(r"\b(?:p?kill|killall|pgrep|ps|jobs|fg|Stop-Process)\b")
_DETACHES = re.compile(r"(?<![&|>])&(?:[\s)]|$)(?!.*\bwait\b)|\b(?:setsid|Start-Process)\b", re.S)


class ShellTool(Tool):
    """The tool `terminal`. A command can write only in `folder`, and has no network.

    Secrets and stores are hidden and `.git` is read-only. `readable`, `writable`, `allow`,
    `network` and `env` give it more. Where no sandbox can do all that, or `folder` holds the user's
    home, each command needs approval unless `needs_approval` says otherwise.

    A command has `timeout` seconds, unless the model asks for another time, up to `max_timeout`.
    """

    def __init__(
        self,
        folder: str | Path = ".",
        *,
        timeout: float = 60,
        max_timeout: float | None = None,
        readable: Iterable[str | Path] = (),
        writable: Iterable[str | Path] = (),
        allow: str | Iterable[str] = (),
        network: bool = False,
        env: Mapping[str, str] | None = None,
        sandbox: Literal["auto", "bubblewrap", "landlock", "none"] = "auto",
        needs_approval: bool | Literal["writes"] | Callable[[dict[str, Any]], bool] | None = None,
        ask_human_input: bool = False,
    ) -> None:
        self._access = Access.of(folder, readable, writable, network)
        self._folder = Folder(folder, allow)
        self._shell = environment.find_shell()
        self.sandbox = sandboxes.choose(sandbox)
        self._seconds, self._env = timeout, dict(env or {})
        self._most_seconds = max(timeout, MAX_TIMEOUT) if max_timeout is None else max_timeout
        if not 0 < timeout <= self._most_seconds:
            raise UsageError("The shell's timeout must be above 0, and at most its max_timeout.")
        self._outside_runs = Background()
        is_confined = self.sandbox != "none" and not self._folder.holds_home
        self._reads_unasked = needs_approval == "writes" and is_confined and not ask_human_input
        # Landlock's own rule asks only when a command could reach a secret or a store.
        self.only_staff_approve = not is_confined or (
            self.sandbox == "landlock" and needs_approval in (None, "writes")
        )
        if needs_approval is None and is_confined:
            needs_approval = self._finds_protected if self.sandbox == "landlock" else False
        elif needs_approval is None or needs_approval == "writes":
            needs_approval = self._may_write if is_confined else True
        super().__init__(
            "terminal",
            description=self._describe(),
            coroutine=self._run,
            args_schema=arguments(self._most_seconds, self._reads_unasked),
            parallel=False,
            needs_approval=ask_human_input or needs_approval,
        )

    def hide(self, root: Path) -> None:
        """Keep commands out of a folder that lies above their own."""
        self._access = self._access.without(root)

    def _describe(self) -> str:
        system = platform.system().replace("Darwin", "macOS")
        text = f"Run {self._shell.name} commands on {system}."
        text += " Each call starts afresh in the working folder."
        if self.sandbox != "none":
            text += " Keep files there." + ("" if self._access.network else " There is no network.")
        if self.sandbox == "landlock":
            text += " chmod has no effect."
        if self.sandbox == "bubblewrap":
            text += " Secrets such as .env are hidden."
        return text + (
            f" All that a call starts is ended with it, or after `timeout` seconds"
            f" ({self._seconds:g} by default, at most {self._most_seconds:g})."
            " To keep a server running, set `background`."
        )

    def _finds_protected(self, args: dict[str, Any]) -> bool:
        """Landlock opens a folder as a whole, so it cannot guard anything inside one."""
        return bool(self._access.protecting(self._folder.allow).protected)

    def _may_write(self, args: dict[str, Any]) -> bool:
        if _JOB_CONTROL.fullmatch(args["commands"]):
            return False
        if not self._runs_read_only(args["commands"], args["background"], args["read_only"]):
            return True
        return self.sandbox == "landlock" and bool(
            self._access.protecting(self._folder.allow).hidden
        )

    def _runs_read_only(self, commands: str, background: bool, asked: bool | None) -> bool:
        if asked is None:
            return self._reads_unasked and not background and seems_to_read(commands)
        return asked

    async def _run(
        self,
        commands: str,
        timeout: float | None = None,
        background: bool = False,
        read_only: bool | None = None,
        ctx: Context[Any] | None = None,
    ) -> str:
        others = self._outside_runs
        if ctx:
            shell = (self._folder.root, self.sandbox, self._access.network)
            others = await asyncio.to_thread(Background.of, ctx, self.name, shell)
        if control := _JOB_CONTROL.fullmatch(commands):
            if control[1]:
                (process := others.find(int(control[1]))).stop()
                await process.wait()
                return "\n".join(others.news() or [others.state(int(control[1]))])
            return "\n".join(others.news(whole=True)) or "There are no background processes."
        read_only = self._runs_read_only(commands, background, read_only)
        access = await asyncio.to_thread(self._access_now, others, background)
        set_aside: list[str] = []
        launching = self._launching(commands, access, read_only, background, set_aside)
        if background:
            number, process = others.start(launching, timeout or LIFETIME)
            await process.wait(_STARTING_SECONDS)
            text = process.output.text()
            causes = self._causes(process, text, access, read_only)
            state = others.state(number, self._while_it_runs(number, process, access, read_only))
            result = "\n".join(filter(None, [state, *causes, text]))
        else:
            process = Process(launching, timeout or self._seconds)
            try:
                await process.wait()
            finally:
                process.stop()
            text = process.output.text()
            notes = [self._ending(process, text), *self._causes(process, text, access, read_only)]
            if _DETACHES.search(commands):
                notes.append("Whatever it left running was ended. To keep it, set `background`.")
            if _SEEKS_A_PROCESS.search(commands) and (running := others.running()):
                notes.append(_CONTROLS.format(running[-1]))
            result = output.report(text, " ".join(notes))
        return "\n".join([result, *set_aside, *others.news()])

    def _access_now(self, others: Background, background: bool) -> Access:
        access = self._access
        if self.sandbox != "bubblewrap":
            return access
        loopback = None if access.network else others.loopback(make=background)
        return replace(access.protecting(self._folder.allow), loopback=loopback)

    @cached_property
    def _git_identity(self) -> str:
        return git.identity(self._folder.root)

    @contextmanager
    def _launching(
        self, commands: str, access: Access, read_only: bool, background: bool, notes: list[str]
    ) -> Iterator[Launch]:
        words, shell_env = self._shell.command(commands, background)
        venv = environment.find_venv(self._folder.root)
        env = environment.variables(venv) | shell_env
        if background:  # or Python would hold its output back until it ends
            env["PYTHONUNBUFFERED"] = "1"
        with ExitStack() as stack:
            if self.sandbox != "none":
                stack.enter_context(setting_aside(self._folder, notes))
                temporary = TemporaryDirectory(prefix="gofer-", ignore_cleanup_errors=True)
                scratch = Path(stack.enter_context(temporary)).resolve()
                access = access.for_call(scratch, environment.needed_by(venv) if venv else ())
                access = access.only_reading(scratch) if read_only else access
                path = os.pathsep.join(filter(access.can_read, os.get_exec_path(env)))
                env |= {"HOME": str(scratch), "TMPDIR": str(scratch), "PATH": path}
                git.furnish(scratch, self._git_identity, access)
                access = stack.enter_context(git.overlooking_hidden(access))
            launch = Launch(words, access.folder, env | self._env)
            yield stack.enter_context(sandboxes.SANDBOXES[self.sandbox](access, launch))

    def _ending(self, process: Process, text: str) -> str:
        if process.status is not None:
            is_plain = not (text or process.status)
            return "Done, with exit status 0." if is_plain else f"Exit status {process.status}."
        more = f"give a `timeout` of up to {self._most_seconds:g}, or "
        return (
            f"Timed out after {process.seconds:g} seconds and was stopped. If it needs longer, "
            f"{more * (process.seconds < self._most_seconds)}set `background`."
        )

    def _causes(self, process: Process, text: str, access: Access, read_only: bool) -> list[str]:
        failed = bool(process.status)
        causes = access.causes(text, failed) if self.sandbox != "none" else []
        if read_only and (failed or is_refusal(text)):
            causes.append("It ran read-only, with no network. For more, set `read_only` to false.")
        return causes

    def _while_it_runs(self, number: int, process: Process, access: Access, read_only: bool) -> str:
        text = f" It ends with the run, or after {process.seconds:g} seconds."
        if self.sandbox != "none" and (read_only or not (access.network or access.loopback)):
            text += " In this sandbox no call can reach a port of it, not even on localhost."
        return f"{text} Later results show what it prints. {_CONTROLS.format(number)}"
