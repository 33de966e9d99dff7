"""Runs a program with two pipes open where the runtime's `simulator.c` port looks for them."""

import os
import signal
import sys
from collections.abc import Sequence

from ethosuc.errors import EthosucError


def run_program(command: Sequence[str], request_fd: int, reply_fd: int) -> int:
    """Hand the pipes' ends to a command, and return its exit status as a shell would."""
    try:
        process = _Process(command, request_fd, reply_fd)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise EthosucError(f"cannot run '{command[0]}': {cause}. Check its path.") from None
    finally:
        os.close(request_fd)
        os.close(reply_fd)
    try:
        status = process.wait()
    except BaseException:
        process.kill()
        process.wait()
        raise
    return status if status >= 0 else 128 - status


if sys.platform == "win32":
    import msvcrt
    import subprocess

    class _Process(subprocess.Popen[bytes]):
        """A program that finds the pipes' handles in its environment."""

        def __init__(self, command: Sequence[str], request_fd: int, reply_fd: int) -> None:
            variables = dict(os.environ)
            for name, pipe_end in (("REQUEST", request_fd), ("REPLY", reply_fd)):
                os.set_inheritable(pipe_end, True)
                variables[f"ETHOSUC_{name}_HANDLE"] = str(msvcrt.get_osfhandle(pipe_end))
            # Windows finds no program at a relative path that has forward slashes.
            words = [os.path.normpath(command[0]), *command[1:]]
            super().__init__(words, env=variables, close_fds=False)

else:
    _REQUEST_FD, _REPLY_FD = 200, 201

    class _Process:
        """A program with the pipes at fixed numbers, which firmware in QEMU can open by path."""

        def __init__(self, command: Sequence[str], request_fd: int, reply_fd: int) -> None:
            moves = [(request_fd, _REQUEST_FD), (reply_fd, _REPLY_FD)]
            self._id = os.posix_spawnp(
                command[0],
                list(command),
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, *move) for move in moves],
                setsigdef=[signal.SIGPIPE],
            )

        def wait(self) -> int:
            return os.waitstatus_to_exitcode(os.waitpid(self._id, 0)[1])

        def kill(self) -> None:
            os.kill(self._id, signal.SIGKILL)
