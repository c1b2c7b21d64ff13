"""Adds the setting that helps to a cluster's own words about a pod that it refused, could not start, or evicted."""

import re

_REMEDIES = (
    (r"sysctl", "If pods here may have no sysctl, set lowPortsSysctl: false in the class."),
    (
        # The words of runc, of crun, and of a runtime that gives the pod's files to its user.
        r"unmapped [ug]|(setup user|set(res)?[ug]id|setgroups|chown)\b.*invalid argument",
        "The node may lack the pod's uid, as under rootless Docker. Set the chart's sandboxes.uidRange to uids that "
        "it has, such as 10000/50000.",
    ),
    (
        r"volume-subpaths.*not a directory",
        "The runtime may keep emptyDir volumes inside its guest. Set subPathMounts: false in the class.",
    ),
    (
        r"ephemeral local storage usage exceeds",
        "Set requests.ephemeralStorage in the class, so that the pod asks for the disk that its volumes need. If a "
        "LimitRange caps ephemeral-storage, raise that.",
    ),
)


def with_remedy(message: str) -> str:
    """Returns the message, followed by a remedy if it shows a cause that is known."""
    remedy = next((remedy for sign, remedy in _REMEDIES if re.search(sign, message, re.IGNORECASE)), None)
    return f"{message.rstrip('. ')}. {remedy}" if remedy else message
