"""The far ends of alerts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from apps.alerts.clock_rules import check_all
from tests.factories import work


class Hook:
    """Keeps what it is posted. It first gives each of `statuses` to one request."""

    def __init__(self, context=None):
        self.requests, self.statuses, self.before = [], [], lambda handler: None
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                hook.before(self)
                status = hook.statuses.pop(0) if hook.statuses else 204
                seen = {"path": self.path, "headers": self.headers, "status": status, "body": body}
                hook.requests.append(SimpleNamespace(**seen, json=json.loads(body)))
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None
        if context:
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.url = f"http{'s' * bool(context)}://127.0.0.1:{self.server.server_port}/hidden-path"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


def subjects(smtp):
    """Without the sandbox and the dataflow."""
    return [each["Subject"].partition("] ")[2].rsplit(":", 1)[0] for each in smtp.messages]


def text_of(message):
    return message.get_body("plain").get_content()


def minute():
    """What a worker does every minute."""
    check_all()
    work()
