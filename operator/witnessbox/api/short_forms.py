"""One-line spellings of an egress rule and a git source, which the SDK and the command line both accept."""

import re
from typing import Any


def egress_rule(text: str) -> dict[str, Any]:
    """Parses HOST[:PORT], or METHODS HOST[:PORT][/PATH]. Raises ValueError, with a message, for a URL or CIDR block."""
    if request := re.fullmatch(r"(\*|[-A-Za-z_,]+) ([^/ ]*[^/ :])(/.*)?", text):
        methods = {} if request[1] == "*" else {"methods": request[1].upper().split(",")}
        return {**egress_rule(request[2]), **methods, **({"paths": [request[3]]} if request[3] else {})}
    if "/" in text:
        raise ValueError(
            f"{text} is not a host. Write HOST or HOST:PORT, such as example.org. To allow only some requests, put "
            "their methods first, as in 'GET,HEAD example.org/simple/*'."
        )
    found = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", text)
    return {"host": found[1], "ports": [int(found[2])]} if found else {"host": text}


def git_source(text: str) -> dict[str, Any]:
    """Parses URL or URL@REF. An @ before the URL's path stays in the URL, which is then refused as a credential."""
    found = re.fullmatch(r"(\w+://[^/]+/[^@]*)@(.*)", text)
    return {"url": found[1], "ref": found[2]} if found else {"url": text}
