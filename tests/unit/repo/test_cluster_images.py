"""Which images `make demo` and `make cluster` ask the node for, and what the tests are then told."""

import pytest

from cluster import __main__ as commands
from cluster import paths, tools
from cluster.record import Record


class RunningNode:
    removals = 0

    def down(self):
        self.removals += 1

    def is_running(self):
        return True

    def up(self, builds):
        self.asked_for = [build.image.name for build in builds]


@pytest.fixture
def node(monkeypatch, tmp_path):
    node = RunningNode()
    monkeypatch.setattr(paths, "RECORD", tmp_path / "cluster.json")
    monkeypatch.setattr(commands, "backend", lambda record: node)
    Record(is_kind=False).save()
    return node


def test_the_demo_builds_only_the_charts_images_and_tests_wait_for_the_rest(node):
    commands.start(for_tests=False)
    assert (node.asked_for, Record.load().images) == (["server", "runner"], None)

    commands.start(for_tests=True)
    assert node.asked_for == ["server", "runner", "busybox", "pause", "pypy", "project"]
    assert "/pypy:" in Record.load().images.pypy


def test_a_demo_does_not_take_the_tests_images_away(node):
    commands.start(for_tests=True)
    ready_for_tests = Record.load()

    commands.start(for_tests=False)

    assert Record.load() == ready_for_tests


def test_a_cluster_that_a_killed_run_left_on_another_version_is_replaced(node, monkeypatch):
    monkeypatch.setattr(commands, "docker_answers", lambda: False)
    commands.start(for_tests=True)
    assert node.removals == 0
    commands.start(for_tests=True, kubernetes=tools.OLDEST_KUBERNETES)
    assert (node.removals, Record.load().kubernetes) == (1, tools.OLDEST_KUBERNETES)

    commands.start(for_tests=True)

    assert (node.removals, Record.load().kubernetes) == (2, tools.KUBERNETES)
