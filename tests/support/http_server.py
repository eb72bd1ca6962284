"""A user's own server, with the faults that such servers have. Run as: PORT [KIND] [MS]."""

import http.server
import itertools
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

port, kind, ms = int(sys.argv[1]), sys.argv[2], float(sys.argv[3])
numbers, one_at_a_time = itertools.count(1), threading.Semaphore(4 if kind == "lanes" else 1)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.reply(503 if kind == "never-ready" else 200, {})

    def do_POST(self):
        values = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["values"]
        number = next(numbers)
        if kind == "dies" and number > 30:
            print("out of luck", file=sys.stderr, flush=True)
            os._exit(3)
        if kind == "drops" and number > 8 and number % 3 == 0:
            self.close_connection = True
            return None
        if self.path != "/double" or (kind == "errors" and number > 8):
            return self.reply(500, {"error": "not today"})
        with one_at_a_time:
            time.sleep(ms / 1e3)
        factor = 3 if kind == "wrong" else 2
        changing = {"id": uuid.uuid4().hex, "usage": [{"created": int(time.time())}]}
        return self.reply(200, changing | {"doubled": [factor * x for x in values]})

    def reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512


child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
with Path("seen.jsonl").open("a") as seen:
    network = str(Path("/proc/self/ns/net").readlink())
    print(json.dumps({"pids": [os.getpid(), child.pid], "network": network}), file=seen)
Server(("0.0.0.0" if kind == "everywhere" else "127.0.0.1", port), Handler).serve_forever()
