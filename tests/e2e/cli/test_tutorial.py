"""Runs the commands of docs/tutorial.md in one shell, and compares what they print with what the page shows."""

import secrets

import pytest

from e2e.support.harness import ROOT, Kube
from e2e.support.pages import code_blocks, follow, matches

PAGE = ROOT / "docs/tutorial.md"
NAMESPACE_ON_PAGE = "playground"


@pytest.fixture
def namespace(cluster):
    """A name that is not in use. The tutorial itself creates the namespace."""
    name = f"test-{secrets.token_hex(4)}"
    yield name
    Kube(cluster).delete("Namespace", name)


def test_each_command_prints_what_the_page_shows(namespace, tmp_path):
    follow(PAGE.read_text().replace(NAMESPACE_ON_PAGE, namespace), TMPDIR=str(tmp_path))

    assert list(tmp_path.iterdir()) == []


def test_only_the_commands_that_start_and_stop_the_cluster_are_not_run():
    not_run = [block.content for block in code_blocks(PAGE.read_text()) if block.info != "console"]

    assert not_run == ["make cluster\n", "make cluster-down\n"]


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("PASS  a ...s\n", "PASS a 0.1s\n", True),
        ("...\nb\n...\n", "a\n\nb\n", True),
        ("PASS ...\n", "FAIL a\n", False),
        ("a...\n", "a\nb\n", False),
        ("...\nb\na\n", "a\nb\n", False),
        ("", "a warning\n", False),
    ],
)
def test_output_that_differs_from_the_page_is_noticed(shown, printed, expected):
    assert matches(shown, printed) is expected
