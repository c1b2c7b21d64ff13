"""These tests get their cluster and namespace from KUBECONFIG. tests/e2e/agents/test_frameworks.py starts them."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from witnessbox import Client

PAGES = Path(__file__).parents[2] / "docs/integrations"


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def client():
    with Client() as made:
        yield made


@pytest.fixture
def snippet(tmp_path, monkeypatch):
    """Returns the first block in a language on a page of the docs, for use in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def find(page, language="python"):
        return next(each.content for each in MarkdownIt().parse((PAGES / page).read_text()) if each.info == language)

    return find
