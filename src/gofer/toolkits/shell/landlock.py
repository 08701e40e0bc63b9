"""Confinement without namespaces: Landlock guards files, and seccomp what Landlock lets through.

The numbers are those of linux/landlock.h, linux/prctl.h, linux/capability.h and seccomp.h.
"""

import ctypes
import errno
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gofer.toolkits.shell.access import Access, held
from gofer.toolkits.shell.process import Launch

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_EVERYTHING = (1 << 15) - 1  # every right of version 3, the first that guards truncation
_SCOPE_SIGNAL = 2
_DEVICES = [Path("/dev", name) for name in ("null", "zero", "random", "urandom")]

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522

_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_MASKED_EQUAL = 7
# Ways to reach other processes, or to make system calls that this filter would not see.
_REFUSED = """io_uring_setup add_key keyctl request_key mq_open mq_unlink
    shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl"""
# Landlock cannot hold a change of mode, owner or time to a folder, and a process that left its
# group would outlive the timeout. These report success, or git, tar and touch would fail.
_IGNORED = """chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr setsid setpgid"""
# From fchmodat2 on, calls are newer than those lists. Programs fall back to the older ones.
_TOO_NEW = range(452, 512)


@contextmanager
def landlock(access: Access, launch: Launch) -> Iterator[Launch]:
    """Build the rules here, so that the forked child has only to take them on."""
    if sys.platform != "linux":
        raise OSError("it needs Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    seccomp = ctypes.CDLL("libseccomp.so.2", use_errno=True)
    with ExitStack() as stack:
        ruleset = _ruleset(libc, access, stack)
        calls = _filter(seccomp, access.network, stack)

        def confine() -> None:
            _check(libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
            _check(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))
            _check(libc.syscall(_RESTRICT_SELF, ruleset, 0))
            _check(seccomp.seccomp_load(calls))

        yield launch._replace(confine=confine)


def _ruleset(libc: ctypes.CDLL, access: Access, stack: ExitStack) -> int:
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)
    if version < 3:
        raise OSError("it needs Linux 6.2 or later, with Landlock switched on")
    handled = struct.pack("QQQ", _EVERYTHING, 0, _SCOPE_SIGNAL if version >= 6 else 0)
    ruleset = _check(libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    stack.callback(os.close, ruleset)
    system = [path.resolve() for path in (*access.system, Path("/proc"))]
    readable, writable = [*system, *access.readable], [*access.writable, *_DEVICES]
    for rights, paths in (_READ, readable), (_EVERYTHING, writable):
        for path in paths:
            opened = stack.enter_context(held(path))
            rule = struct.pack("=Qi", rights if path.is_dir() else rights & _ON_FILES, opened)
            _check(libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
    return ruleset


def _filter(seccomp: ctypes.CDLL, network: bool, stack: ExitStack) -> ctypes.c_void_p:
    seccomp.seccomp_init.restype = ctypes.c_void_p
    calls = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))
    stack.callback(seccomp.seccomp_release, calls)

    def answer(
        call: str | int, error: int, argument: int = 0, mask: int = 0, bits: int = 0
    ) -> None:
        """Answer a call with an error, if an argument has these bits under the mask."""
        if isinstance(call, str):
            call = seccomp.seccomp_syscall_resolve_name(call.encode())
        test = struct.pack("IIQQ", argument, _MASKED_EQUAL, mask, bits)
        _check(seccomp.seccomp_rule_add_array(calls, _ERRNO | error, call, int(mask > 0), test))

    for name in _REFUSED.split():
        answer(name, errno.EPERM)
    for name in _IGNORED.split():
        answer(name, 0)
    for number in _TOO_NEW:
        answer(number, errno.ENOSYS)
    # Unix sockets stay shut even with the network open: Docker and the desktop listen on them.
    answer("socket", errno.EACCES, 0, 0xFFFFFFFF if network else 0, socket.AF_UNIX)
    # One of a pair of datagram sockets can still send to any address.
    answer("socketpair", errno.EACCES, 1, socket.SOCK_DGRAM, socket.SOCK_DGRAM)
    return calls


def _check(result: int) -> int:
    if result < 0:
        raise OSError(f"the kernel refused a rule: {os.strerror(ctypes.get_errno())}")
    return result
