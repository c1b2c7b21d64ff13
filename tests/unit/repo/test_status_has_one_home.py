"""Only `policy/lifecycle` changes a resource's status, and one class for each kind stores it."""

import ast
from pathlib import Path

import witnessbox

PACKAGE = Path(witnessbox.__file__).parent
SERVER_SIDE = ("controller", "policy", "builders", "gateway", "serving")


def assigns_status(source):
    """Tells whether the code assigns to `status.NAME` or to anything below it."""
    attributes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    return any(
        isinstance(node.ctx, ast.Store) and "status" in ast.unparse(node.value).split(".") for node in attributes
    )


def files_where(holds):
    files = (file for folder in SERVER_SIDE for file in (PACKAGE / folder).rglob("*.py"))
    return {file.relative_to(PACKAGE) for file in files if holds(file.read_text())}


def test_status_is_changed_in_one_package():
    assert {str(file.parent) for file in files_where(assigns_status)} == {"policy/lifecycle"}


def test_status_is_stored_by_one_class_for_each_kind():
    assert set(map(str, files_where(lambda source: ".replace_status(" in source))) == {
        "controller/workload/status_writer.py",
        "controller/approval/reconciler.py",
        "controller/check/reconciler.py",
        "controller/snapshot/reconciler.py",
    }
