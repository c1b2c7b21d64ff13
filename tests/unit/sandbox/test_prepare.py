"""The account files, the volumes of an image, and the hints for programs that want root."""

import pytest

from witnessbox.sandbox.isolation import mounts
from witnessbox.sandbox.prepare import with_account
from witnessbox.wire.shared.root_hints import root_hint

ID = "0" * 64


@pytest.mark.parametrize(
    ("listing", "kept"),
    [
        (b"", b""),
        (b"root:x:0:0", b"root:x:0:0\n"),
        (b"root:x:0:0\r\n\r\nodd\xff\n", b"root:x:0:0\nodd\xff\n"),
        (b"sandbox:x:1000:1000\nadded-by-the-runtime:x:7:0\nother:x:70:7\n", b"other:x:70:7\n"),
    ],
)
def test_the_entry_replaces_only_those_that_clash(listing, kept):
    assert with_account(listing, "sandbox:x:7:7") == kept + b"sandbox:x:7:7\n"


@pytest.mark.parametrize(
    ("source", "is_volume"),
    [
        (f"/var/lib/containerd/io.containerd.grpc.v1.cri/containers/{ID}/volumes/{ID}", True),
        (f"/containers/storage/overlay-containers/{ID}/userdata/mounts/data", True),
        (f"/var/lib/docker/volumes/{ID}/_data", True),
        (f"/containers/storage/overlay-containers/{ID}/userdata/run/secrets", False),
        ("/var/lib/docker/volumes/shared/_data", False),
        ("/var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/a", False),
        ("/", False),
    ],
)
def test_only_a_folder_that_the_runtime_made_for_this_container_is_an_image_volume(source, is_volume, monkeypatch):
    monkeypatch.setattr(mounts, "_sources_by_mount", lambda: {"/data": source})
    assert mounts.image_volumes() == ["/data"] * is_volume


@pytest.mark.parametrize(
    ("stderr", "word"),
    [
        ("E: Unable to acquire the dpkg frontend lock (/var/lib/dpkg/lock-frontend), are you root?", "root"),
        ('sudo: The "no new privileges" flag is set', "root"),
        ("sh: 1: sudo: not found", "root"),
        ("ERROR: Unable to lock database: Read-only file system", "root"),
        ("OSError: [Errno 30] Read-only file system: '/app/x'", "writableImagePaths"),
        ("AssertionError: pseudo: 1 != 2", None),
    ],
)
def test_hints(stderr, word):
    assert word in root_hint(stderr) if word else root_hint(stderr) == ""
