"""A stand-in for GitHub Enterprise, held to GitHub's published description of its REST API.

Each request must be one that the description has, and each field of a reply one that it gives.
"""

import json
import os
import re
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from jsonschema import Draft4Validator

from tests.support.folders import git, repository

TOKEN = "a-token-for-the-tests"
REPOSITORY = {"id": 1}


@cache
def description():
    if not (path := os.environ.get("PLAYBILL_TEST_GITHUB_API")):
        pytest.skip("needs PLAYBILL_TEST_GITHUB_API, the path of GitHub's api.github.com.json")
    return json.loads(Path(path).read_bytes())


def _resolved(node):
    while "$ref" in node:
        keys, node = node["$ref"].split("/")[1:], description()
        for key in keys:
            node = node[key]
    return node


def _strangers(value, schema, where=""):
    """The fields of a value that no form of the schema has."""
    forms = [_resolved(schema)]
    for form in forms:
        forms += [
            _resolved(each) for key in ("oneOf", "anyOf", "allOf") for each in form.get(key, ())
        ]
    if isinstance(value, list):
        items = {"anyOf": [form["items"] for form in forms if "items" in form]}
        return [name for item in value for name in _strangers(item, items, where)]
    found = []
    for key, item in value.items() if isinstance(value, dict) else ():
        known = [form["properties"][key] for form in forms if key in form.get("properties", ())]
        found += _strangers(item, {"anyOf": known}, f"{where}{key}.") if known else [where + key]
    return found


def faults_of(method, path, query, body, status, reply):
    for template, operations in description()["paths"].items():
        if method.lower() in operations and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path):
            break
    else:
        return [f"no operation {method} {path}"]
    operation = operations[method.lower()]
    schemas = {p["name"]: p["schema"] for p in map(_resolved, operation["parameters"])}
    faults = [f"no parameter {name}" for name in query.keys() - schemas.keys()]
    faults += [
        f"no {name} {value}"
        for name, value in query.items()
        if value not in schemas.get(name, {}).get("enum", [value])
    ]
    if wanted := operation.get("requestBody"):
        schema = wanted["content"]["application/json"]["schema"]
        faults += [error.message for error in Draft4Validator(schema).iter_errors(body)]
        faults += [f"no request field {name}" for name in _strangers(body, schema)]
    if status < 300:
        schema = _resolved(operation["responses"][str(status)])["content"]["application/json"]
        faults += [f"no reply field {name}" for name in _strangers(reply, schema["schema"])]
    return [f"{method} {template}: {fault}" for fault in faults]


class GitHub(ThreadingHTTPServer):
    """It has the repository ada/shop, whose git side is a folder. Only ada may write."""

    def __init__(self, folder, files):
        description()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.bare = f"http://127.0.0.1:{self.server_port}", folder.with_name("shop.git")
        git(repository(folder, files), "clone", "--quiet", "--bare", ".", self.bare)
        git(folder, "remote", "add", "origin", "git@127.0.0.1:ada/shop.git")
        self.env = {"PLAYBILL_FORGE_URL": f"{self.url}/api/v3", "GH_TOKEN": TOKEN}
        self.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_VALUE_0": f"{self.url}/ada/shop.git"}
        self.env |= {"GIT_CONFIG_KEY_0": f"url.{self.bare}.insteadOf"}
        self.lists, self.pulls, self.limited = {}, {}, []
        self.faults, self.requests, self._ids = [], [], count(100)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        assert self.faults == []

    def post(self, path, body, user="ada", /, **more):
        made = {"id": (number := next(self._ids)), "body": body, "user": {"login": user}, **more}
        self.lists.setdefault(path, []).append(made | {"html_url": f"{self.url}/{number}"})
        return self.lists[path][-1]

    def add_pull(self, head, base, **fields):
        number = 50 + len(self.pulls)
        pull = {"number": number, "node_id": f"PR_{number}", "state": "open", "merged_at": None}
        pull |= {"html_url": f"{self.url}/ada/shop/pull/{number}", "user": {"login": "bot"}}
        pull |= {
            "head": {"ref": head, "repo": REPOSITORY},
            "base": {"ref": base, "repo": REPOSITORY},
        }
        self.pulls[number] = pull | fields
        return self._pull(number)

    def _pull(self, number):
        head = self.pulls[number]["head"]
        head["sha"] = git(self.bare, "rev-parse", head["ref"]).strip()
        git(self.bare, "update-ref", f"refs/pull/{number}/head", head["sha"])
        return self.pulls[number]

    def answer(self, method, path, query, body):
        match method, path.split("/")[1:]:
            case "GET", ["collaborators", user, "permission"]:
                return 200, {"permission": "write" if user == "ada" else "read"}
            case "GET", ["issues", number]:
                return 200, next(i for i in self.lists["/issues"] if i["number"] == int(number))
            case "GET", ["pulls"]:
                heads = {f"ada:{p['head']['ref']}": self._pull(n) for n, p in self.pulls.items()}
                return 200, [pull for head, pull in heads.items() if head == query["head"]]
            case "POST", ["pulls"]:
                return 201, self.add_pull(**body)
            case _, ["pulls", number]:
                self.pulls[int(number)] |= body or {}
                return 200, self._pull(int(number))
            case "GET", ["commits", _, "status"]:
                return 200, {"statuses": self.lists.get("statuses", [])}
            case "GET", ["commits", _, "check-runs"]:
                return 200, {"check_runs": self.lists.get("check-runs", [])}
            case "POST", ["issues", _, "comments"]:
                return 201, self.post(path, body["body"], "bot")
            case "POST", ["pulls", _, "reviews"]:
                return 200, self.post(path, body["body"], "bot", state="COMMENTED")
        return 200, self.lists.get(path, [])

    def mutate(self, body):
        [pull] = [p for p in self.pulls.values() if p["node_id"] == body["variables"]["id"]]
        name = re.search(r"{ (\w+)\(", body["query"])[1]
        pull["draft"] = {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}[
            name
        ]
        return {"data": {}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        github, url, headers = self.server, urlsplit(self.path), {"x-github-request-id": "1"}
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        path, query = url.path.removeprefix("/api/v3"), dict(parse_qsl(url.query))
        github.requests.append((self.command, path, body))
        if url.path == "/api/v1/version":
            github.faults += ["a token before the forge is known"] * (
                "authorization" in self.headers
            )
            status, reply = 404, {"message": "Not Found"}
        elif self.headers["authorization"] != f"Bearer {TOKEN}":
            status, reply = 401, {"message": "Bad credentials"}
        elif github.limited:
            status, reply = 403, {"message": "API rate limit exceeded"}
            headers |= github.limited.pop()
        elif url.path == "/api/graphql":
            status, reply = 200, github.mutate(body)
        else:
            own = path.removeprefix("/repos/ada/shop")
            status, reply = github.answer(self.command, own, query, body)
            github.faults += faults_of(self.command, path, query, body, status, reply)
        if isinstance(reply, list) and "per_page" in query:
            page = int(query.get("page", 1))
            if len(reply) > 2 * page:
                asked = "&".join(f"{k}={v}" for k, v in (query | {"page": page + 1}).items())
                headers["link"] = f'<{github.url}/api/v3/repositories/1/list?{asked}>; rel="next"'
            reply = reply[2 * page - 2 : 2 * page]
        self.send_response(status)
        for name, value in (headers | {"content-type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass
