"""An MCP server without the official library, for what servers of other makes and ages do.

    python raw_tool_server.py FOLDER

It reads FOLDER/script.json, and writes each message of both sides to FOLDER/wire.jsonl. The script has its
`version`, the `pages` of tools/list by cursor, and the `result` of any call, which null withholds.
"""

import json
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])
script = json.loads((folder / "script.json").read_text())
is_stateless = script["version"] >= "2026"
is_initialized = False


def record(side, message):
    with (folder / "wire.jsonl").open("a") as wire:
        print(json.dumps([side, message]), file=wire)
    return message


def send(**message):
    print(json.dumps(record("server", {"jsonrpc": "2.0", **message})), flush=True)


def answer(request, **result):
    cached = {} if request["method"] == "tools/call" else {"ttlMs": 0, "cacheScope": "private"}
    send(id=request["id"], result={"resultType": "complete", **cached, **result} if is_stateless else result)


print("A banner.", flush=True)
for line in sys.stdin:
    match request := record("client", json.loads(line)):
        case {"method": "initialize"} if not is_stateless:
            is_initialized = True
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}
            answer(request, protocolVersion=script["version"], **about)
        case _ if not (is_initialized or is_stateless):
            sys.exit("expected initialize")  # as those on the Rust SDK did before its version 3
        case {"method": "server/discover"}:
            answer(request, supportedVersions=[script["version"]], capabilities={"tools": {}})
        case {"method": "tools/list"} if script["pages"]:
            answer(request, **script["pages"][request.get("params", {}).get("cursor", "first")])
        case {"method": "tools/call"}:
            for method in script["asks"]:
                send(id=method, method=method)
            if script["result"]:
                answer(request, **script["result"])
        case {"method": _, "id": request_id}:
            send(id=request_id, error={"code": -32601, "message": "Method not found"})
time.sleep(0.2)
(folder / "saved").touch()
