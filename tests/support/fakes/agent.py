"""The loop that the stand-in programs share. It asks the scripted model what to do, and does it."""

import json
import os
import subprocess
import urllib.error
import urllib.request
from dataclasses import dataclass


@dataclass
class Ending:
    how: str  # done, blocked, failed, stopped, cap, repeating or provider
    text: str
    requests: int
    subject: str = ""
    status: int = 0  # of the provider's error, whose message is `text`


def work(prompt, gate, limit, env=None):
    """The model's commands are run by the `sh` on PATH, and the gate by /bin/sh. Both get `env`, if given."""
    messages, last, repeats = [{"role": "user", "content": prompt}], None, 0
    for number in range(1, limit + 1):
        body = json.dumps({"model": "scripted", "messages": messages, "tools": ["stand-in"]}).encode()
        try:
            with urllib.request.urlopen(f"{os.environ['MODEL_URL']}/chat/completions", body) as response:
                message = json.load(response)["choices"][0]["message"]
        except urllib.error.HTTPError as error:
            return Ending("provider", json.load(error)["error"]["message"], number, status=error.code)
        if "tool_calls" not in message:
            return Ending("stopped", message["content"], number)
        (call,) = message["tool_calls"]
        arguments = json.loads(call["function"]["arguments"])
        if call["function"]["name"] == "finish":
            return Ending(
                arguments["disposition"], arguments["summary"], number, arguments.get("subject", "")
            )
        last, repeats = call["function"], repeats + 1 if call["function"] == last else 0
        if repeats == 3:
            return Ending("repeating", "The same call again.", number)
        argv = ["sh", "-c", arguments["command"]] if "command" in arguments else ["/bin/sh", "-c", gate]
        done = subprocess.run(argv, env=env, capture_output=True, text=True)
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": done.stdout}]
    return Ending("cap", "Out of iterations.", limit)
