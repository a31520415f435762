"""Injects faults and edits. A seed fixes their order and choices, but not the cluster's timing."""

import collections
import time
from random import Random

from tests.chaos.faults import WEIGHTS

TICK_SECONDS = 0.1
FAULT_SECONDS, EDIT_SECONDS = 1.5, 4
# Without pauses few builds and rollouts would reach their end, where other things can go wrong.
PAUSE_SECONDS, FAULTS_BETWEEN_PAUSES = 20, 20
# A fault that finds no target for this long is withdrawn, and not counted.
TIMEOUT_SECONDS = 90


class FaultInjector:
    def __init__(self, scene, seed):
        self._scene, self._random = scene, Random(seed)
        self._active = {}
        self.injected, self.edits = collections.Counter(), 0

    def run(self, count):
        """Runs until `count` faults were injected, including one of every kind."""
        faults, next_fault, next_edit = self._fault_order(), 0, 0
        next_pause = FAULTS_BETWEEN_PAUSES
        try:
            while self.injected.total() < count or self._missing():
                if self.injected.total() >= next_pause:
                    next_pause += FAULTS_BETWEEN_PAUSES
                    self._scene.team.mend()
                    next_fault = next_edit = time.monotonic() + PAUSE_SECONDS
                if time.monotonic() > next_fault:
                    next_fault = time.monotonic() + FAULT_SECONDS
                    enough = self.injected.total() + len(self._active) >= count
                    for fault in self._missing() if enough else [next(faults)]:
                        self._begin(fault)
                if time.monotonic() > next_edit:
                    next_edit, self.edits = time.monotonic() + EDIT_SECONDS, self.edits + 1
                    self._log("edit", self._scene.team.edit_at_random())
                self._scene.controllers.revive()
                self._advance()
                time.sleep(TICK_SECONDS)
        finally:
            for steps, _ in self._active.values():
                steps.close()

    def _fault_order(self):
        """Every kind once, then shuffled rounds in proportion to the weights."""
        kinds = list(WEIGHTS)
        while True:
            yield from self._random.sample(kinds, len(kinds))
            kinds = list(collections.Counter(WEIGHTS).elements())

    def _missing(self):
        return [fault for fault in WEIGHTS if not self.injected[fault.__name__]]

    def _begin(self, fault):
        random = Random(self._random.random())
        if fault not in self._active:
            self._active[fault] = fault(self._scene, random), time.monotonic()

    def _advance(self):
        for fault, (steps, since) in list(self._active.items()):
            try:
                next(steps)
            except StopIteration as end:
                self.injected[fault.__name__] += 1
                self._log(fault.__name__, end.value)
            else:
                if time.monotonic() < since + TIMEOUT_SECONDS:
                    continue
                steps.close()
                self._log(fault.__name__, "withdrawn")
            del self._active[fault]

    def _log(self, what, detail):
        print(f"{time.strftime('%X')} {self.injected.total():4} {what}: {detail}", flush=True)
