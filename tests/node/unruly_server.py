"""An MCP server with no SDK, whose one tool misbehaves as it is told. It starts in no time.

With `json` or `events` and a port it serves HTTP. With `unless FILE` it exits if that is missing.
"""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOL = {"name": "act", "inputSchema": {"type": "object", "required": ["how"]}}
RESULTS = {
    "half an emoji": rb'{"content":[{"type":"text","text":"\ud83d"}]}',
    "nan": b'{"content":[],"structuredContent":{"mean":NaN}}',
    "latin-1": b'{"content":[{"type":"text","text":"caf\xe9"}]}',
    "control character": b'{"content":[{"type":"text","text":"\x01"}]}',
    "cut short": b'{"content":[{"type":"te',
    "no object": b'"done"',
    "no content": b'{"content":"done"}',
    "too deep": b'{"content":[],"structuredContent":' + b"[" * 999 + b"]" * 999 + b"}",
    "too long": b'{"content":[{"type":"text","text":"' + b"x" * (17 << 20) + b'"}]}',
}


def result_of(message, line):
    if message["method"] == "initialize":
        return {"protocolVersion": "2025-06-18", "serverInfo": {"name": "unruly"}}
    if message["method"] == "tools/list":
        return {"tools": [TOOL]}
    arguments = message["params"]["arguments"]
    how = arguments.get("how", "fail")
    if how == "junk":
        sys.stdout.buffer.write(b'starting \xff\n{"id": %d}\n50%% done ' % message["id"])
    elif how == "log":
        print("using", os.environ["TOKEN"], file=sys.stderr)
    elif how == "exit":
        os._exit(3)
    elif how == "sleep":
        time.sleep(arguments["seconds"])
    text = line.decode() if how == "echo" else str(os.getpid())
    return RESULTS.get(how) or {
        "content": [{"type": "text", "text": text}],
        "isError": how == "fail",
    }


def reply_to(line):
    message = json.loads(line)
    if "id" not in message:
        return b""
    result = result_of(message, line)
    result = result if isinstance(result, bytes) else json.dumps(result).encode()
    return b'{"jsonrpc":"2.0","id":%d,"result":%s}\n' % (message["id"], result)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = reply_to(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200 if reply else 202)
        is_json = sys.argv[1] == "json"
        self.send_header("content-type", "application/json" if is_json else "text/event-stream")
        self.end_headers()
        self.wfile.write(reply if is_json else b"data: %s\n" % reply)

    def log_message(self, *_):
        pass


if sys.argv[1:2] in (["json"], ["events"]):
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
elif sys.argv[1:] and not Path(sys.argv[2]).exists():
    sys.exit("the database is away")
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(reply_to(line))
    sys.stdout.flush()
