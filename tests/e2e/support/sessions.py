"""What the tests of snapshots and suspensions share."""

import json

from cluster import store_volume
from cluster.node.backend import Node
from cluster.record import Record
from e2e.support.harness import until

# Files of every kind that a snapshot must keep, in the current folder.
AWKWARD = """
mkdir -p empty deep/er/still closed/inside
echo text > plain; printf '#!/bin/sh\\necho ran' > tool; chmod 750 tool
echo hidden > unreadable; chmod 0 unreadable
echo behind > closed/inside/file; ln closed/inside/file hard; chmod 0 closed
ln -s /etc/passwd absolute; ln -s nowhere dangling; mkfifo pipe
truncate -s 300M sparse; echo end >> sparse
head -c 3000000 /dev/urandom > "$(printf 'large \\377')"
touch -d 2001-02-03T04:05:06.789 plain deep/er; touch -h -d 1999-01-01 dangling
"""
_DESCRIBE = """
import hashlib, json, os, stat, sys
found = {}
def visit(path):
    details = os.lstat(path)
    found[path] = facts = [details.st_mode, details.st_mtime_ns]
    if stat.S_ISLNK(details.st_mode):
        facts.append(os.readlink(path))
    elif stat.S_ISDIR(details.st_mode) or stat.S_ISREG(details.st_mode):
        is_closed = details.st_mode & 0o400 == 0
        is_closed and os.chmod(path, 0o700)
        if stat.S_ISDIR(details.st_mode):
            for name in os.listdir(path):
                visit(f"{path}/{name}")
        else:
            is_sparse = details.st_blocks * 512 < details.st_size / 2
            facts += [details.st_nlink, is_sparse, hashlib.file_digest(open(path, "rb"), "sha1").hexdigest()]
        is_closed and os.chmod(path, details.st_mode)
for top in sys.argv[1:]:
    visit(top)
print(json.dumps(found))
"""


def files_of(sandbox, *folders):
    """Returns the kind, mode, time, links and content of all that is in the folders, as user code sees it."""
    return json.loads(sandbox.commands.run(["python3", "-c", _DESCRIBE, *folders], check=True).stdout)


def stored(tenant, area="snapshots"):
    """The files of an area of the namespace's space, on the store's volume. Only the private node shows them."""
    root = Node(Record.load().kubernetes).reach(store_volume.FOLDER)
    return sorted(each for each in root.glob(f"v1/{tenant.namespace}_*/{area}/**/*") if each.is_file())


def damage_largest_pack(tenant):
    """Returns a function that undoes it."""
    pack = max(stored(tenant), key=lambda each: each.stat().st_size)
    whole = pack.read_bytes()
    pack.write_bytes(whole[:-9] + bytes(9))
    return lambda: pack.write_bytes(whole)


def kill_container(tenant, resource):
    """Kills the sandbox's whole container, as the kernel does on cgroup v2."""
    statuses = tenant.pod_of(resource)["status"]["containerStatuses"]
    tenant.cluster.kill_container(next(each["containerID"] for each in statuses if each["name"] == "sandbox"))


def is_suspended(resource):
    return any((each["type"], each["status"]) == ("Suspended", "True") for each in resource["status"]["conditions"])


def swept(tenant, area="snapshots"):
    until(lambda: not stored(tenant, area), lambda: f"the sweep of {stored(tenant, area)[:3]}")
