"""The folders that user code may write to, by what limits their size."""

import os
from dataclasses import dataclass

from witnessbox.sandbox.isolation import mounts
from witnessbox.wire.messages.proof import Confine
from witnessbox.wire.shared.pod_layout import SCRATCH, SHARED_MEMORY, TMP_FOLDERS, in_workspace


@dataclass(frozen=True)
class WritableFolders:
    on_disk: list[str]
    in_memory: list[str]
    # What the runtime has mounted for the image's VOLUME lines. They are on disk too, but the kubelet measures none.
    image_volumes: list[str]

    @classmethod
    def of(cls, limits: Confine) -> "WritableFolders":
        """Call this before any user code runs, as it follows links."""
        on_disk = [SCRATCH, *map(in_workspace, limits.writable_paths), *limits.image_paths]
        in_memory = [SHARED_MEMORY]
        (on_disk if limits.is_tmp_on_disk else in_memory).extend(TMP_FOLDERS)
        # If the image has a link such as /var/run, the runtime mounts the folder where that leads.
        return cls([*map(os.path.realpath, on_disk)], [*map(os.path.realpath, in_memory)], mounts.image_volumes())

    @property
    def all(self) -> list[str]:
        return [*self.on_disk, *self.in_memory, *self.image_volumes]
