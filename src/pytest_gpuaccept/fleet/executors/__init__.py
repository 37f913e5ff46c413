"""The ways to run a command on another host."""

from typing import Protocol

from pytest_gpuaccept.fleet.remote_job import RemoteJob


class Executor(Protocol):
    def execute(self, job: RemoteJob, command: str) -> None:
        """Runs the shell command on the job's host, until it ends or `job.timed_out()`. Safe from any thread.

        Sends `job.request`, closes standard input once `job.cancelled` is set, and passes on each line of output.
        """

    def address_of(self, job: RemoteJob) -> str:
        """At which the other hosts reach the job's host."""

    def close(self) -> None: ...
