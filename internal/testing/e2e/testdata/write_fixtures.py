"""Has a release's own binary write a small sample installation, to keep in the testdata folders.

Usage: write_fixtures.py DASHBOARD FOLDER

FOLDER gets sandboard.db, secret.key, archives/, openapi.json, and replies.json, which holds
what the release answered about that installation. The binary needs bubblewrap and its guest.
"""

import contextlib
import http.client
import http.server
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse

ADMIN = "sample-admin-token-0123456789abcdef0123456789"
KEY = "a-sample-key-that-guards-only-sample-data\n"
CONFIG = """
providers: [{name: local, type: local, cost_per_hour: 0.5}]
profiles: [{name: tuned, env: {MODE: tuned}, setup: "echo ready"}]
policy: {checkpoint_after: 0s, %s}
access: {require_reason: true}
webhooks: [{name: on-call, url: "http://127.0.0.1:%d/", secret: whsec_c2FtcGxlLXNlY3JldC1vZi1hLXRlc3QtMDEyMzQ1}]
"""
# The tests of the checkpoints expect exactly this workspace.
WORKSPACE = r"""
mkdir -p src many empty && chmod 750 empty
printf '#!/bin/sh\n' > src/run.sh && chmod 755 src/run.sh && ln -s src/run.sh latest
printf 'Sample data.\n' > 报告.txt && : > "$(printf 'byte-\377')"
yes 0123456789 | head -n 400000 > chunks.log
for n in $(seq 100 599); do echo $((n % 7)) > many/$n; done
find . -exec touch -h -d 2026-01-02T03:04:05Z {} +
"""


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def send(address, method, path, body, headers):
    connection = http.client.HTTPConnection(address)
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    data = response.read()
    assert response.status < 400, (method, path, response.status, data)
    return response, data


class Server:
    def __init__(self, address, e2b):
        self.address, self.e2b = address, e2b

    def call(self, route, body=None, token=ADMIN):
        method, path = route.split(" ")
        raw = json.dumps(body) if isinstance(body, dict) else body
        response, data = send(self.address, method, "/api/v1" + path, raw, {"Authorization": "Bearer " + token})
        return json.loads(data) if "json" in response.getheader("Content-Type", "") else data.decode()

    def form(self, path, cookie="", **fields):
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Cookie": cookie}
        return send(self.address, "POST", path, urllib.parse.urlencode(fields), headers)[0]

    def apply(self, request, reason):
        plan = "/plans/" + self.call("POST /plans", request)["id"]
        self.call(f"POST {plan}/apply", {"reason": reason})
        wait(lambda: self.call(f"GET {plan}")["state"] == "done")
        return plan


def wait(done):
    deadline = time.monotonic() + 120
    while not done():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextlib.contextmanager
def serving(binary, data, config):
    (data / "sandboard.yaml").write_text(config)
    flags = ["--data", data, "--config", data / "sandboard.yaml", "--deployment", "sample", "--log-level", "error"]
    flags += ["--listen", "127.0.0.1:0", "--e2b-listen", "127.0.0.1:0"]
    env = os.environ | {"SANDBOARD_ADMIN_TOKEN": ADMIN}
    with subprocess.Popen([binary, *flags], env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = ""
            while not ("is serving" in printed and "protocol is at" in printed):
                assert process.poll() is None
                printed += process.stdout.readline()
            yield Server(*(re.search(words + r" http://([\d.:]+)", printed)[1] for words in ("serving", "is at")))
        finally:
            process.terminate()


def session(name):
    return "/tenants/%s/sessions/%s" % tuple(name.split("/"))


def begin(s, name, **details):
    s.call(f"PUT {session(name)}", details)
    return s.call(f"PUT {session(name)}/file?path=/workspace/report.md", f"# Of {name}\n")


def work(s):
    """Returns the paths whose replies are kept."""
    token = s.call("POST /tokens", {"name": "backend", "role": "app", "tenants": ["acme"], "format": "e2b"})["token"]
    chat = session("acme/Chat-1")
    details = {"user": "ana@example.com", "title": "Quarterly 报告", "labels": {"plan": "pro"}, "profile": "tuned"}
    begin(s, "acme/Chat-1", env={"API_KEY": "tok-sample-123456"}, **details)
    assert s.call(f"POST {chat}/exec", {"command": WORKSPACE}, token)["exit_code"] == 0
    first = s.call(f"POST {chat}/checkpoints", {"name": "first"}, token)["id"]
    s.call(f"POST {chat}/exec", {"command": "echo ruined > report.md; echo key=$API_KEY; echo oops >&2; exit 3"}, token)
    s.call(f"POST {chat}/exec", {"command": "sleep 60", "timeout_s": 0.2}, token)
    s.call(f"POST {chat}/checkpoints", {"name": "ruined"}, token)
    s.call(f"POST {chat}/rewind", {"checkpoint_id": first, "reason": "SUP-1"})
    s.call(f"POST {chat}/checkpoints", {"name": "last"}, token)
    s.call(f"POST {chat}/links", {"port": 3000, "expires_s": 3600, "reason": "SUP-1"})
    s.call(f"PUT {chat}/hold", {"until": time.strftime("%FT%TZ", time.gmtime(time.time() + 86400)), "reason": "Audit"})

    link = s.call("POST /invitations", {"name": "sam@example.com", "role": "support", "tenants": ["acme"]})["link"]
    cookie = s.form("/signin", token=link.split("token=")[1]).getheader("Set-Cookie").split(";")[0]
    s.form("/sessions/acme/Chat-1/reason", cookie, reason="SUP-2", next="/")
    send(s.address, "GET", "/sessions/acme/Chat-1/files?path=/workspace/report.md", None, {"Cookie": cookie})

    create = {"templateID": "base", "timeout": 3600, "autoPause": True, "metadata": {"sandboard.session": "sdk"}}
    send(s.e2b, "POST", "/sandboxes", json.dumps(create), {"X-API-Key": token, "Content-Type": "application/json"})
    s.call(f"POST {session('acme/sdk')}/checkpoints", {})
    begin(s, "globex/paused", user="lee@example.com")
    s.call(f"POST {session('globex/paused')}/checkpoints", {})
    s.call(f"POST {session('globex/paused')}/fork", {"id": "fork"})
    s.call(f"POST {session('globex/paused')}/pause", {"reason": "Idle"})
    begin(s, "globex/ended", user="lee@example.com")
    s.call(f"DELETE {session('globex/ended')}?reason=Closed")
    wait(lambda: s.call(f"GET {session('globex/ended')}")["sandbox"] is None)
    begin(s, "globex/reclaimed", user="kim@example.com")
    reclaim = s.apply({"action": "reclaim", "tenant": "globex", "session": "reclaimed"}, "Cost")
    begin(s, "globex/erased", user="gone@example.com")
    erase = s.apply({"action": "erase", "tenant": "globex", "user": "gone@example.com"}, "Request 7")
    s.call("POST /webhooks/on-call/test")
    s.call("POST /scans")

    names = ["acme/Chat-1", "acme/sdk", "globex/paused", "globex/fork", "globex/ended", "globex/reclaimed"]
    paths = [session(name) + part for name in names for part in ("", "/checkpoints")]
    paths += [f"{chat}/commands", f"{chat}/versions?path=/workspace/report.md", reclaim, erase, "/sandboxes", "/tokens"]
    return paths + ["/events?limit=200", "/audit?limit=200"]


def main(binary, out):
    receiver = http.server.HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    data = pathlib.Path(tempfile.mkdtemp())
    (data / "secret.key").write_text(KEY)
    # A first run lets some events expire.
    with serving(binary, data, CONFIG % ("keep_events: 1s, scan_every: 1s", receiver.server_port)) as s:
        s.call(f"PUT {session('acme/unused')}", {})
        wait(lambda: "unused" not in json.dumps(s.call("GET /events")))
    with serving(binary, data, CONFIG % ("", receiver.server_port)) as s:
        replies = {path: s.call(f"GET {path}") for path in work(s)}
        out.mkdir()
        subprocess.run([binary, "backup", "--data", data, out / "sandboard.db"], check=True)
        shutil.copytree(data / "archives", out / "archives")
        (out / "secret.key").write_text(KEY)
        (out / "replies.json").write_text(json.dumps(replies, ensure_ascii=False, separators=(",", ":")) + "\n")
        _, openapi = send(s.address, "GET", "/api/v1/openapi.json", None, {"Authorization": "Bearer " + ADMIN})
        (out / "openapi.json").write_bytes(openapi)
        s.call(f"DELETE {session('acme/Chat-1')}/hold")
        for tenant in ("acme", "globex"):
            s.apply({"action": "erase", "tenant": tenant}, "Stop the sample's sandboxes")
    shutil.rmtree(data)


if __name__ == "__main__":
    main(sys.argv[1], pathlib.Path(sys.argv[2]))
