"""A webhook receiver on loopback, which checks each message with the specification's library."""

import base64
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
WEBHOOKS = {"ASR_WEBHOOK_HOSTS": "127.0.0.1", "ASR_WEBHOOK_SECRET": SECRET}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        event = Webhook(self.server.secret).verify(body, dict(self.headers))
        self.server.messages.append((body, dict(self.headers)))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        self.server.events.append(event | {"path": self.path, "id": self.headers["webhook-id"]})
        self.send_response(status)
        for header in self.server.headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def receiving(*statuses):
    """It answers with these statuses, and then with 204."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.events = list(statuses), []
        server.secret, server.messages, server.headers = SECRET, [], {"Location": "/elsewhere"}
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
