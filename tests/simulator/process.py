"""A driver that does one thing at a time, on the story's thread, so anything can come between."""

from gofer import GoferError
from gofer.drivers.jobs import DeadlineExceeded, startable


class Hang(BaseException):
    """The job that raises this never ends."""


class Process:
    """One session. A job's work and the news of its end are two steps."""

    def __init__(self, session, on_event):
        self.session, self.on_event, self.flow = session, on_event, session.flow()
        self.wanted, self.done = None, []
        self.is_over, self.error = False, None

    def step(self, dice):
        if self.wanted is None or getattr(self.wanted, "interrupted", False):
            return self._send(None)
        job = dice.choice([job for job in self.wanted if job in self.done] + startable(self.wanted))
        if job in self.done:
            self.done.remove(job)
            return self._send(job)
        job.begin()
        try:
            job.value = job.context.run(job.run or _without_a_loop(job.arun))
        except Hang:
            job.error = DeadlineExceeded()
        except Exception as error:
            job.error = error
        return self.done.append(job)

    def interrupt(self):
        """As Ctrl-C does, or a stream that is closed."""
        self.is_over = True
        self.flow.close()

    def crash(self):
        if log := getattr(self.session.writer, "log", None):
            log.append = lambda *args: None
        self.interrupt()

    def _send(self, job):
        try:
            wanted = self.flow.send(job)
            while not isinstance(wanted, list):
                self.on_event(wanted)
                wanted = self.flow.send(None)
            self.wanted = wanted
        except StopIteration:
            self.is_over = True
        except GoferError as error:
            self.is_over, self.error = True, error
        return


def _without_a_loop(function):
    def run():
        try:
            function().send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("Nothing in a story really waits.")

    return run
