"""Runs in a pod, or in a test's own process: an API that wants a token, and shows it in every way that it can."""

import asyncio
import base64
import gzip
import hashlib
import io
import json
import ssl
import sys
import tarfile
import zipfile

from aiohttp import web

SEEN = []  # The host, the path and the Authorization header of each request.
WHEEL = "greeting-1.0-py3-none-any.whl"
routes, released = web.RouteTableDef(), asyncio.Queue()


def token_of(request):
    return request.headers.get("Authorization", "")


@web.middleware
async def note(request, handler):
    SEEN.append([request.host, request.raw_path, token_of(request)])
    return await handler(request)


@routes.get("/seen")
async def seen(_request):
    return web.json_response(SEEN)


@routes.route("*", "/v1/digest")
async def digest(request):
    """Says what it got, in a form that the gateway does not scrub."""
    body = hashlib.sha256()
    async for piece in request.content.iter_any():
        body.update(piece)
    peer = request.transport.get_extra_info("peername")[1]
    token = hashlib.sha256(token_of(request).encode()).hexdigest()
    return web.json_response({"token": token, "body": body.hexdigest(), "connection": peer})


@routes.get("/v1/echo")
async def echo(request):
    answer = web.StreamResponse(headers={"Echo": token_of(request), "Content-Encoding": "gzip"})
    await answer.prepare(request)
    for byte in gzip.compress(token_of(request).encode(), 0):
        await answer.write(bytes([byte]))
    return answer


@routes.get("/v1/events")
async def events(request):
    answer = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await answer.prepare(request)
    await answer.write(f"data: {token_of(request)}\n\n".encode())
    await released.get()
    await answer.write(b"data: last\n\n")
    return answer


@routes.get("/v1/release")
async def release(_request):
    released.put_nowait(None)
    return web.Response()


@routes.get("/v1/socket")
async def socket(request):
    connection = web.WebSocketResponse(max_msg_size=0)
    await connection.prepare(request)
    async for message in connection:
        await connection.send_str(f"{message.data}{token_of(request)}")
    return connection


@routes.get("/v1/redirect")
async def redirect(request):
    raise web.HTTPFound(request.query["to"])


@routes.get("/v1/bulk")
async def bulk(request):
    block, count = bytes(range(256)) * 4096, int(request.query["mebibytes"])
    answer = web.StreamResponse(headers={"Content-Length": str(len(block) * count)})
    await answer.prepare(request)
    for _ in range(count):
        await answer.write(block)
    return answer


@routes.get("/simple/greeting/")
async def index(_request):
    return web.Response(text=f'<!DOCTYPE html><a href="/simple/{WHEEL}">{WHEEL}</a>', content_type="text/html")


@routes.get(f"/simple/{WHEEL}")
async def wheel(_request):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("greeting.py", "print('from pip')")
        archive.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        archive.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    return web.Response(body=content.getvalue())


def tarball():
    files = {"package.json": '{"name": "@team/greeting", "version": "1.0.0"}', "index.js": "console.log('from npm')"}
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(content.getvalue(), mtime=0)


@routes.get("/npm/{name:.*}")
async def npm(request):
    if request.path.endswith(".tgz"):
        return web.Response(body=tarball())
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball()).digest()).decode()}"
    dist = {"tarball": f"https://{request.host}/npm/greeting.tgz", "integrity": integrity}
    version = {"name": "@team/greeting", "version": "1.0.0", "dist": dist}
    return web.Response(text=json.dumps({**version, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}))


async def serve(certificate, key, host, tls_port, plain_port):
    application = web.Application(middlewares=[note])
    application.add_routes(routes)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    await (runner := web.AppRunner(application, access_log=None, shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, host, tls_port, ssl_context=context).start()
    await web.TCPSite(runner, host, plain_port).start()
    return runner


async def main():
    await serve(*sys.argv[1:], "0.0.0.0", 8443, 8080)
    await asyncio.Future()


if __name__ == "__main__":
    import uvloop

    uvloop.run(main())
