"""A program that answers each request with its Authorization header. It runs in a pod, with only the standard library.

Its first line of output is its certificate, as JSON.
"""

import gzip
import hashlib
import json
import os
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TLS_PORT, OTHER_TLS_PORT, PLAIN_PORT = 8443, 8444, 8080
_MAKE_CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate"


class _Echo(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        header = self.headers.get("Authorization", "")
        body = gzip.compress(f"{hashlib.sha256(header.encode()).hexdigest()} {header}".encode())
        self.send_response(200)
        self.send_header("Echo", header)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_GET


if __name__ == "__main__":
    address = os.environ["POD_IP"]
    os.chdir("/tmp")
    names = ["-subj", "/CN=conformance", "-addext", f"subjectAltName=IP:{address}"]
    subprocess.run([*_MAKE_CERTIFICATE.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate", "key")
    ThreadingHTTPServer.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for port in (TLS_PORT, OTHER_TLS_PORT, PLAIN_PORT):
        server = ThreadingHTTPServer((address, port), _Echo)
        if port != PLAIN_PORT:
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever).start()
    print(json.dumps(Path("certificate").read_text()), flush=True)
    threading.Event().wait()
