"""A repository behind git's own HTTP backend, on loopback."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from unit.support.change_rig import git, plant
from witnessbox.sandbox.workspace import checkout
from witnessbox.sandbox.workspace.git_push import GitPusher
from witnessbox.wire.messages.core import Proxy
from witnessbox.wire.messages.fill import Clone

TOKEN = "s3cret-token"
OLD = {".gitattributes": b"*.txt eol=crlf ident\n", "a.txt": b"$Id$\n", "folder/in": b"1", "kind": b"1"}


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        remote, (_, host, path, query, _) = self.server, urlsplit(self.path)  # It is also the proxy.
        remote.requests.append((host, path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if target := remote.redirects.get(path.removesuffix("/info/refs")):
            return self.wfile.write(f"HTTP/1.0 301 Moved\r\nLocation: {target}/info/refs?{query}\r\n\r\n".encode())
        path = path.removeprefix("/team/app.git")
        if (
            remote.is_down
            or self.headers["Authorization"] != f"Basic {base64.b64encode(b'git:' + TOKEN.encode()).decode()}"
        ):
            return self.send_error(403)
        if path.endswith("receive-pack") or "receive-pack" in query:
            remote.before_push()
        env = {
            "PATH": os.defpath,
            "GIT_PROJECT_ROOT": str(remote.bare),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "git",
        }
        env |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
        answer = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        if path.endswith("receive-pack") and remote.loses_answer:
            remote.is_down = remote.goes_down
            return self.send_error(502)
        return self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Remote(HTTPServer):
    is_down = goes_down = loses_answer = False

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Backend)
        self.requests, self.redirects = [], {}
        self.folder, self.bare, seed = folder, folder / "bare", plant(folder / "seed", OLD)
        git(seed, "init", "--template=", "--initial-branch=main")
        git(seed, "commit", "--allow-empty", "-m", "Beyond the shallow clone")
        git(seed, "add", ".")
        git(seed, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
        git(seed, "commit", "-m", "Old")
        git(folder, "clone", "--template=", "--bare", "seed", "bare")

    def before_push(self):
        pass

    def pusher(self, branch="agent", path=""):
        url = f"http://127.0.0.1:{self.server_port}"
        clone, source = Clone(url + path, "main", Proxy(url), branch), plant(self.folder / "source", {})
        made = checkout.check_out(clone, str(source), 2**30)
        return GitPusher(made.clone, str(source), made.commit)

    def git(self, *arguments):
        return git(self.bare, *arguments)


@pytest.fixture(name="remote")
def remote_fixture(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "witnessbox.sandbox.workspace.git.GIT_CREDENTIAL", str(plant(tmp_path / "secret", {"token": TOKEN.encode()}))
    )
    with Remote(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
