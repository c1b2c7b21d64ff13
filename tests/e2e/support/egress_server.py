"""Runs in a pod: a web site with git repositories and a package index, an echo port, and a corporate proxy."""

import base64
import io
import json
import os
import socket
import ssl
import subprocess
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler

LOGIN = "Basic " + base64.b64encode(b"git:open-sesame").decode()
WHEEL = "greeting-1.0-py3-none-any.whl"
STATE = {"commits": {}, "proxied": [], "poured": 0}


def make_repositories():
    def git(*arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.check_output(command, cwd="/tmp/public.git", text=True).strip()

    os.mkdir("/tmp/public.git")
    os.symlink("public.git", "/tmp/private.git")
    git("init", "-q", "-b", "main")
    for version in ("first", "tagged", "branched", "latest"):
        with open("/tmp/public.git/version", "w") as file:
            file.write(version)
        git("add", ".")
        git("commit", "-qm", version)
        STATE["commits"][version] = git("rev-parse", "HEAD")
    git("tag", "-am", "v1", "v1", STATE["commits"]["tagged"])
    git("branch", "topic/a", STATE["commits"]["branched"])


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("greeting.py", "print('installed')")
        archive.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        archive.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    return content.getvalue()


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("http://"):  # An absolute URL means that we are being used as the corporate proxy.
            if self.is_let_through():
                self.answer(b"hello from upstream\n")
        elif self.path.startswith("/private") and ".git/" not in self.path:  # As GitLab does.
            self.send_response(301)
            self.send_header("Location", self.path.replace("/info/", ".git/info/"))
            self.end_headers()
        elif self.path.startswith("/private") and self.headers["Authorization"] != LOGIN:
            self.answer(b"", 401)
        elif ".git/" in self.path:
            self.serve_git()
        elif self.path == "/pour":
            self.pour()
        else:
            pages = {
                "/state": json.dumps(STATE).encode(),
                "/simple/greeting/": f'<!DOCTYPE html><a href="/{WHEEL}">{WHEEL}</a>'.encode(),
                f"/{WHEEL}": wheel(),
            }
            self.answer(pages.get(self.path, b"hello\n"))

    do_POST = do_GET

    def do_CONNECT(self):
        """Open a tunnel to this pod's own HTTPS port, whichever host was asked for."""
        if self.is_let_through():
            with socket.create_connection(("127.0.0.1", 8443)) as inner:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                threading.Thread(target=copy, args=(self.connection, inner), daemon=True).start()
                copy(inner, self.connection)

    def is_let_through(self):
        if self.headers["Proxy-Authorization"] != LOGIN:
            self.answer(b"", 407)
            return False
        STATE["proxied"].append(f"{self.command} {self.path}")
        return True

    def serve_git(self):
        path, _, query = self.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": "/tmp",
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REMOTE_USER": "git" if self.headers["Authorization"] == LOGIN else "",  # git requires a user for a push.
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):  # A large push.
            body += self.rfile.read(size + 2)[:-2]
        output = subprocess.run(["git", "http-backend"], input=body, env=env, stdout=subprocess.PIPE).stdout
        if self.headers["Transfer-Encoding"]:
            self.rfile.readline()
        head, _, content = output.partition(b"\r\n\r\n")
        status = b"404 Not Found" if head.startswith(b"Status") else b"200 OK"
        self.wfile.write(b"HTTP/1.0 %s\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (status, head, len(content), content))

    def pour(self):
        """Send 256 MiB, and record the progress in STATE."""
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        for STATE["poured"] in range(256):
            self.wfile.write(bytes(2**20))

    def answer(self, body, status=200):
        self.send_response(status)
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="site"')
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Echo(BaseRequestHandler):
    def handle(self):
        copy(self.request, self.request)


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def main():
    make_repositories()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/tls/certificate", "/tls/key")
    ThreadingHTTPServer.request_queue_size = 256
    secure, echo = ThreadingHTTPServer(("", 8443), Site), ThreadingHTTPServer(("", 7000), Echo)
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    for server in (secure, echo):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    ThreadingHTTPServer(("", 8080), Site).serve_forever()


if __name__ == "__main__":
    main()
