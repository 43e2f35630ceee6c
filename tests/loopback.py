"""A file server on the loopback address that can misbehave as real ones do."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((name, start))
        faults = server.faults.pop(0) if server.faults else server.lasting_fault
        if "html" in faults:
            return self._send(
                200, b"<html>Too many downloads</html>", {"Content-Type": "text/html"}
            )
        if faults.startswith("retry after "):
            return self._send(429, b"", {"Retry-After": faults.removeprefix("retry after ")})
        if "hang up" in faults:
            return None
        if "busy" in faults or name not in server.files:
            return self._send(503 if name in server.files else 404, b"")
        if "stall" in faults:
            return time.sleep(0.5)
        content = server.files[name]
        if start >= len(content):
            return self._send(416, b"")
        if "ignore range" in faults or not start:
            return self._send(200, content, drop="drop" in faults)
        part = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        return self._send(206, content[start:], part, drop="drop" in faults)

    def _send(self, status, body, headers=None, drop=False):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body[: self.server.drop_after] if drop else body)

    def log_message(self, *_):
        pass


@contextmanager
def serve(tls=None):
    """Set `files`, and `faults` for the next requests. `requests` lists (name, first byte)."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.faults, server.lasting_fault, server.requests = {}, [], "", []
        server.drop_after = 1 << 16
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
