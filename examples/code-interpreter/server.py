"""Answers the calls of @e2b/code-interpreter with real Jupyter kernels, one for each context."""

import json
import os
import queue
import select
import socket
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jupyter_client import KernelManager

PORT = 49999
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}


class Context:
    """A Python kernel, which runs one piece of code at a time."""

    def __init__(self, cwd=None):
        self.id = str(uuid.uuid4())
        self.cwd = cwd or os.path.expanduser("~")
        self.lock = threading.Lock()
        self.kernel = KernelManager()
        self.kernel.start_kernel(cwd=self.cwd)
        self.client = self.kernel.client()
        self.client.start_channels()
        self.client.wait_for_ready()

    def describe(self):
        return {"id": self.id, "language": "python", "cwd": self.cwd}

    def restart(self):
        self.kernel.restart_kernel(now=True)
        self.client.wait_for_ready()

    def close(self):
        self.client.stop_channels()
        self.kernel.shutdown_kernel(now=True)

    def run(self, code, variables, send, has_left):
        """Runs code with extra environment variables, and sends each event. It is interrupted if the client leaves."""
        with self.lock:
            environ = "__import__('os').environ"
            if variables:
                self.run_silently(f"_outer = {{k: {environ}.get(k) for k in {variables!r}}}; {environ}.update({variables!r})")
            request = self.client.execute(code, allow_stdin=False, stop_on_error=False)
            is_interrupted = False
            while self.kernel.is_alive():
                if not is_interrupted and has_left():
                    is_interrupted = True
                    self.kernel.interrupt_kernel()
                try:
                    message = self.client.get_iopub_msg(timeout=0.2)
                except queue.Empty:
                    continue
                if message["parent_header"].get("msg_id") != request:
                    continue
                if message["content"].get("execution_state") == "idle":
                    break
                event = to_event(message["msg_type"], message["content"])
                if event:
                    send(event)
            else:
                send({"type": "error", "name": "KernelDied", "value": "the kernel was started again", "traceback": ""})
                return self.restart()
            if variables:
                self.run_silently(f"[{environ}.pop(k, 0) if v is None else {environ}.update({{k: v}}) for k, v in _outer.items()]")

    def run_silently(self, code):
        self.client.execute(code, silent=True, reply=True)


def to_event(kind, content):
    """Turns a message of Jupyter's into one of the SDK's, or returns None if the SDK has none like it."""
    if kind == "stream":
        return {"type": content["name"], "text": content["text"]}
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind == "error":
        traceback = "\n".join(content["traceback"])
        return {"type": "error", "name": content["ename"], "value": content["evalue"], "traceback": traceback}
    if kind in ("execute_result", "display_data"):
        formats = {FORMATS.get(mime, mime): value for mime, value in content["data"].items()}
        return {**formats, "type": "result", "is_main_result": kind == "execute_result"}
    return None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.parts() == ["contexts"]:
            return self.answer(200, [context.describe() for context in list(contexts.values())])
        self.answer(404, "there is no such call")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        if body.get("language") not in (None, "python"):
            return self.answer(400, "this template runs only Python")
        match self.parts():
            case ["execute"] if (body.get("context_id") or default.id) in contexts:
                self.send_response(200)
                self.end_headers()
                context = contexts[body.get("context_id") or default.id]
                context.run(body["code"], body.get("env_vars"), self.send_line, self.has_left)
            case ["contexts"] if not os.path.isdir(body.get("cwd") or "."):
                self.answer(400, "there is no such directory")
            case ["contexts"]:
                context = Context(body.get("cwd"))
                contexts[context.id] = context
                self.answer(200, context.describe())
            case ["contexts", key, "restart"] if key in contexts:
                contexts[key].restart()
                self.answer(200, {})
            case _:
                self.answer(404, "there is no such context")

    def do_DELETE(self):
        match self.parts():
            case ["contexts", key] if key == default.id:
                self.answer(400, "the default context can only be restarted")
            case ["contexts", key] if key in contexts:
                contexts.pop(key).close()
                self.answer(200, {})
            case _:
                self.answer(404, "there is no such context")

    def parts(self):
        return self.path.split("?")[0].strip("/").split("/")

    def answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.send_line(value)

    def send_line(self, value):
        try:
            self.wfile.write(json.dumps(value).encode() + b"\n")
        except OSError:
            pass  # The client has left, which `has_left` finds out.

    def has_left(self):
        try:
            return bool(select.select([self.connection], [], [], 0)[0]) and not self.connection.recv(1, socket.MSG_PEEK)
        except OSError:
            return True


default = Context()
contexts = {default.id: default}
ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
