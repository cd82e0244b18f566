"""Hears of stalls, and causes one."""

import time

import rankmeter
from python.recording import PATIENCE


class Stalls(rankmeter.Sink):
    """A stall names the function that a rank is in."""

    def __init__(self):
        super().__init__()
        self.messages = []

    def on_incident(self, incident):
        self.messages.append(incident.message())

    def name(self, function):
        return any(f"in {function}" in message for message in self.messages)

    def hang_until_named(self):
        deadline = time.monotonic() + PATIENCE
        while not self.name("hang_until_named"):
            assert time.monotonic() < deadline, self.messages
            time.sleep(0.05)
