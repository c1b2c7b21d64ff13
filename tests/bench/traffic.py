"""Sends runs at a pace, and notes when each has its verdict and when it is retired, with its pod gone."""

import json
import random
import secrets
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle

from bench import workloads
from e2e.support.harness import Kube, until


@dataclass
class Timing:
    sent: float
    verdict: float | None = None
    retired: float | None = None


class Traffic:
    """Takes the tenants in turn."""

    def __init__(self, tenants, class_name):
        self._tenants = cycle(tenants)
        self._spec = {
            "witnesses": [{"name": "trivial", "command": workloads.TRIVIAL}],
            "sandbox": {"sandboxClassName": class_name},
        }
        self._timings, self._failed = {}, []
        self._retirements = threading.Semaphore(0)

    @classmethod
    @contextmanager
    def open(cls, tenants, class_name):
        traffic, admin = cls(tenants, class_name), Kube(tenants[0].cluster)
        version = admin.request("GET", admin.url("WitnessRun"), params={"limit": 1})["metadata"]["resourceVersion"]
        params = {"watch": "1", "resourceVersion": version}
        watch = admin.http.get(admin.url("WitnessRun"), params=params, stream=True)
        threading.Thread(target=traffic._follow, args=[watch], daemon=True).start()
        try:
            yield traffic
        finally:
            watch.raw.shutdown()
            for tenant in tenants:
                workloads.clear(tenant, "WitnessRun")

    def keep_busy(self, at_once, seconds):
        """Sends the next run whenever one is retired."""
        self._retirements, end, sent = threading.Semaphore(at_once), time.perf_counter() + seconds, []
        while self._retirements.acquire(timeout=120) and time.perf_counter() < end:
            sent.append(self._send(time.perf_counter()))
        return self._finish(sent)

    def poisson(self, rate, seconds):
        """A run counts as sent when it is due, so a sender that is held up cannot hide the delay."""
        chance, sent = random.Random(0), []
        # That many moments at random are Poisson arrivals, with exactly this rate over the whole time.
        moments, began = sorted(chance.uniform(0, seconds) for _ in range(round(rate * seconds))), time.perf_counter()
        for moment in moments:
            time.sleep(max(0, began + moment - time.perf_counter()))
            sent.append(self._send(began + moment))
        return self._finish(sent)

    def _send(self, now):
        timing = self._timings[name := f"bench-{secrets.token_hex(6)}"] = Timing(now)
        next(self._tenants).create("WitnessRun", name, spec=self._spec)
        return timing

    def _finish(self, sent):
        until(lambda: all(each.retired for each in sent), "the runs to be retired", seconds=600)
        assert not self._failed, self._failed[0]["status"]
        return sent

    def _follow(self, watch):
        for line in _lines(watch):
            run, now = json.loads(line)["object"], time.perf_counter()
            timing = self._timings.get(run["metadata"].get("name"))
            if timing and not timing.retired and (verdict := workloads.has_verdict(run)):
                timing.verdict = timing.verdict or now
                if not run["metadata"].get("finalizers"):
                    self._failed += [run] * (verdict != "PASS")
                    timing.retired = now
                    self._retirements.release()


def throughput(sent):
    """Runs retired in a second, over the last two thirds of the time in which runs were sent."""
    end = sent[-1].sent
    seconds = (end - sent[0].sent) * 2 / 3
    return sum(end - seconds < each.retired <= end for each in sent) / seconds


def _lines(watch):
    try:
        yield from filter(None, watch.iter_lines(chunk_size=None))
    except OSError:  # It was shut down.
        return
