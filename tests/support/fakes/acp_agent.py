"""An ACP agent that follows a script, for what other agents do and OpenCode does not.

    python acp_agent.py FOLDER

It reads FOLDER/script.json, and writes each message of both sides to FOLDER/wire.jsonl. The script has
`turns`, each a list of steps, and the `version` of the protocol. Its first processes each take one of the
steps in `bad_starts`, in place of opening a session.
"""

import itertools
import json
import socket
import subprocess
import sys
from pathlib import Path

folder = Path(sys.argv[1])
script = json.loads((folder / "script.json").read_text())
request_ids = itertools.count(100)


def record(side, message):
    with (folder / "wire.jsonl").open("a") as wire:
        print(json.dumps([side, message]), file=wire)
    return message


def send(**message):
    print(json.dumps(record("agent", {"jsonrpc": "2.0", **message})), flush=True)


def receive(is_wanted):
    for line in sys.stdin:
        if is_wanted(message := record("client", json.loads(line))):
            return message
    sys.exit()


def request(method):
    return receive(lambda message: message.get("method") == method)


def call_worker(name, arguments):
    """Call one of the worker's tools at its socket, which spares the test the start of the MCP server."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(session["params"]["mcpServers"][0]["args"][-1])
        connection.sendall(json.dumps({"name": name, "arguments": arguments}).encode() + b"\n")
        connection.recv(65536)


def take(step, prompt):
    match step:
        case ["update", update]:
            send(method="session/update", params={"sessionId": "s", "update": update})
        case ["ask", call, kinds]:
            options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
            params = {"sessionId": "s", "toolCall": call, "options": options}
            send(id=(sent := next(request_ids)), method="session/request_permission", params=params)
            receive(lambda message: message.get("id") == sent and "method" not in message)
        case ["run", command]:
            subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL)
        case ["tool", name, arguments]:
            call_worker(name, arguments)
        case ["await", method]:
            request(method)
        case ["answer", answer]:
            send(id=prompt["id"], **answer)
        case ["exit", code]:
            sys.exit(code)


send(id=request("initialize")["id"], result={"protocolVersion": script["version"]})
session = request("session/new")
earlier_starts = (folder / "wire.jsonl").read_text().count('"session/new"') - 1
if earlier_starts < len(script["bad_starts"]):
    take(script["bad_starts"][earlier_starts], session)
    request("nothing")
send(id=session["id"], result={"sessionId": "s"})
for turn in script["turns"]:
    prompt = request("session/prompt")
    for step in turn:
        take(step, prompt)
request("nothing")
