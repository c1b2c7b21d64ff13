"""What `make cluster` tells later commands and the tests about the cluster."""

import json
from dataclasses import asdict, dataclass, fields

from cluster import paths, tools


@dataclass(frozen=True)
class ChartImages:
    """Full references of the two images that the chart needs."""

    server: str
    runner: str


@dataclass(frozen=True)
class Images(ChartImages):
    """The chart's images, and those that only tests use. The node holds all of them."""

    busybox: str
    pause: str
    pypy: str
    project: str


@dataclass(frozen=True)
class Record:
    is_kind: bool
    images: Images | None = None  # None until the tests' images have been loaded.
    kubernetes: str = tools.KUBERNETES

    @classmethod
    def load(cls) -> "Record | None":
        try:
            saved = json.loads(paths.RECORD.read_text())
        except (FileNotFoundError, ValueError):
            return None
        # A cluster that was started from another commit may have a different set of images.
        has_all = set(saved["images"] or ()) == {field.name for field in fields(Images)}
        images = Images(**saved["images"]) if has_all else None
        return cls(saved["is_kind"], images, saved.get("kubernetes", tools.KUBERNETES))

    def save(self) -> None:
        draft = paths.RECORD.with_suffix(".new")
        draft.write_text(json.dumps(asdict(self), indent=2))
        draft.replace(paths.RECORD)
