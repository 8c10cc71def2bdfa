"""A stand-in for W&B's server on loopback. It lets a run start, and keeps what it is sent. It
models no accounts, storage or history."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = {"name": "pql_hydra", "entity": {"name": "team"}}
BUCKET = {"id": "1", "name": "run", "displayName": "run", "project": PROJECT}
ANSWERS = {  # to every query
    "viewer": {"entity": "team", "flags": '{"code_saving_enabled": true}'},
    "serverInfo": {"features": []},
    "upsertBucket": {"bucket": BUCKET, "inserted": True},
    "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.received.append(f"{self.path} {body.decode(errors='replace')}")
        reply = json.dumps({"data": ANSWERS}).encode()
        self.send_response(503 if self.server.down and self.server.down in self.path else 200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def wandb_server(down=None):
    """Gives the variables of a user who is logged in to it, and the list of its requests.
    Requests whose path holds `down` fail."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.down = [], down
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {"WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40}, server.received
        finally:
            server.shutdown()
