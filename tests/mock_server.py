"""An OpenAI-compatible server on the loopback interface, whose replies a test decides."""

import json
import threading
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    headers: Message
    body: dict

    @property
    def text(self):
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else content[-1]["text"]

    @property
    def images(self):
        content = self.body["messages"][-1]["content"]
        return [] if isinstance(content, str) else [part["image_url"]["url"] for part in content[:-1]]


def completion(text, finish="stop"):
    message = {"role": "assistant", "content": text}
    usage = {"prompt_tokens": 20, "completion_tokens": 2}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}


def error(status, message="no"):
    return status, {"error": {"message": message}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.greetings.append(self.headers)
        self._send(self.server.greeting_status, {"object": "list", "data": []})

    def do_POST(self):
        server = self.server
        seen = Seen(self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        with server.lock:
            server.seen.append(seen)
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        reply = server.reply(seen)
        with server.lock:
            server.at_once -= 1
        self._send(*(completion(reply) if isinstance(reply, str) else reply))

    def _send(self, status, body):
        content = json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (("Content-Type", "application/json"), ("retry-after-ms", "1")):
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def stop(self):
        self.shutdown()
        self.server_close()

    def take(self):
        """The requests since the last call."""
        taken, self.seen = self.seen, []
        return taken


@contextmanager
def serving(reply):
    """A server whose `reply` gives a text, or a status and a body, for each request that it has `seen`."""
    server = _Server(("127.0.0.1", 0), _Handler)
    server.reply, server.lock, server.seen, server.greetings = reply, threading.Lock(), [], []
    server.greeting_status = 200
    server.at_once = server.most_at_once = 0
    server.endpoint = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.stop()
