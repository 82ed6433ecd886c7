"""The baseline: a bare loop that commits each message to SQLite, and can do nothing else."""

import json
import sqlite3

import httpx
from work import PROMPT, STORE, URL, read_file

database = sqlite3.connect(STORE)
database.execute("PRAGMA journal_mode = WAL")
database.execute("PRAGMA synchronous = FULL")
database.execute("CREATE TABLE messages (body TEXT)")
messages = []
parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "read_file", "parameters": parameters}}]


def keep(message):
    messages.append(message)
    with database:
        database.execute("INSERT INTO messages VALUES (?)", [json.dumps(message)])


keep({"role": "user", "content": PROMPT})
with httpx.Client(timeout=600) as client:
    while True:
        request = {"model": "m", "messages": messages, "tools": tools}
        reply = client.post(f"{URL}/chat/completions", json=request).json()["choices"][0]["message"]
        keep(reply)
        if not reply.get("tool_calls"):
            break
        for call in reply["tool_calls"]:
            content = read_file(**json.loads(call["function"]["arguments"]))
            keep({"role": "tool", "tool_call_id": call["id"], "content": content})
database.close()
