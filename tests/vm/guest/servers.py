"""Three servers on the guest's loopback: a scripted model, and two that answer with their own name.

PUT to the model adds tool calls to its script. A request that offers tools waits for the next of them.
GET /requests on any server lists what else has reached it.
"""

import json
import queue
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORTS = {"model": 8001, "listed": 8002, "unlisted": 8003}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
script = queue.Queue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/requests":
            self._send(json.dumps(self.server.requests))
            return
        self._note(None)
        self._send(self.server.name)

    def do_PUT(self):
        for call in self._body():
            script.put(call)
        self._send("")

    def do_POST(self):
        request = self._body()
        self._note(request)
        message = {"role": "assistant", "content": "Hello from the model."}
        if request.get("tools"):
            name, arguments = script.get()
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
            message["tool_calls"] = [call]
        choice = {"index": 0, "finish_reason": "tool_calls" if request.get("tools") else "stop"}
        if request.get("stream"):
            chunk = json.dumps({"choices": [{**choice, "delta": message}], "usage": USAGE})
            self._send(f"data: {chunk}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            self._send(json.dumps({"choices": [{**choice, "message": message}], "usage": USAGE}))

    def _body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def _note(self, body):
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"], "body": body})

    def _send(self, text, content_type="application/json"):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def main():
    for name, port in PORTS.items():
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        server.name = name
        server.requests = []
        threading.Thread(target=server.serve_forever).start()
    threading.Event().wait()


if __name__ == "__main__":
    main()
