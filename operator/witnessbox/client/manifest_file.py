"""Reads a resource from a YAML or JSON file."""

import json
import sys
from pathlib import Path
from typing import Any

import yaml

from witnessbox.api.names import API_VERSION
from witnessbox.client.errors import InputRefused
from witnessbox.wire.yaml_limits import MAX_YAML_BYTES, YamlTooLarge, check_expansion

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_manifest(path: Path, kind: str) -> dict[str, Any]:
    """`-` is standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
        if len(content) > MAX_YAML_BYTES:
            raise InputRefused(f"{path} is larger than {MAX_YAML_BYTES:,} bytes. Move its files to an upload.")
        check_expansion(yaml.parse(content, _Loader))
        documents = [document for document in yaml.load_all(content, _Loader) if document is not None]
        documents = json.loads(json.dumps(documents, default=str, allow_nan=False))  # Dates are text, as in kubectl.
    except OSError as error:
        raise InputRefused(f"{path} cannot be read: {error.strerror}.") from error
    except YamlTooLarge as error:
        raise InputRefused(f"{path}, line {error.line}: {error}.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputRefused(f"{path}, line {line}: this is not valid YAML: {error.problem}.") from error
    except yaml.reader.ReaderError as error:
        raise InputRefused(f"{path} is not text ({error.reason}). Save it as UTF-8.") from error
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputRefused(f"{path} has a value that cannot be read ({error}). Put it in quotes.") from error
    manifest = documents[0] if len(documents) == 1 else None
    if not isinstance(manifest, dict) or (manifest.get("apiVersion"), manifest.get("kind")) != (API_VERSION, kind):
        raise InputRefused(f"{path} must hold one {kind} of {API_VERSION} alone. Use kubectl apply for anything else.")
    return manifest
