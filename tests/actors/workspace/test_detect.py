import json

import pytest
from attrs import astuple

from playbill_actors.workspace.detect import detect
from tests.support.folders import write

NEXT = json.dumps({"scripts": {"test": "jest"}, "dependencies": {"react": "1", "next": "1"}})
UNTESTED = json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1'}})
CASES = [
    (
        {"pyproject.toml": 'dependencies = ["FastAPI>=1", "pytest"]', "uv.lock": ""},
        ("python", "fastapi", "uv", "uv run python -m pytest -q"),
    ),
    (
        {"requirements.txt": "flask\n".encode("utf-16"), ".venv/bin/python": "", "conftest.py": ""},
        ("python", "flask", "pip", ".venv/bin/python -m pytest -q"),
    ),
    ({"manage.py": ""}, ("python", "django", "pip", "python3 manage.py test")),
    (
        {"setup.py": "# not flask\n'pytest-django'", "poetry.lock": ""},
        ("python", "", "poetry", "poetry run python -m pytest -q"),
    ),
    (
        {"a.py": "", "tests/test_a.py": "import unittest"},
        ("python", "", "pip", "python3 -m unittest discover -s tests"),
    ),
    (
        {"package.json": "\ufeff" + NEXT, "pnpm-lock.yaml": "", "tsconfig.json": "", "x.py": ""},
        ("typescript", "next", "pnpm", "pnpm test"),
    ),
    ({"package.json": UNTESTED}, ("javascript", "", "npm", "")),
    ({"package.json": "[broken", "yarn.lock": ""}, ("javascript", "", "yarn", "")),
    ({"package.json": '{"packageManager": "rm x@1"}'}, ("javascript", "", "npm", "")),
    ({"go.mod": "require github.com/gin-gonic/gin v1"}, ("go", "gin", "go", "go test ./...")),
    (
        {"Cargo.toml": '[workspace]\n[dependencies]\naxum = "1"'},
        ("rust", "axum", "cargo", "cargo test --workspace"),
    ),
    (
        {"pom.xml": "<groupId>org.springframework.boot</groupId>", "mvnw": ""},
        ("java", "spring", "maven", "./mvnw -B -q test"),
    ),
    ({"build.gradle.kts": ""}, ("java", "", "gradle", "gradle test")),
    ({"Makefile": "test: all\n\t./t"}, ("", "", "", "make test")),
    ({"package.json/oddly": ""}, ("javascript", "", "npm", "")),
    ({}, ("", "", "", "")),
]


@pytest.mark.parametrize(("files", "expected"), CASES)
def test_a_project_is_told_by_its_files(tmp_path, monkeypatch, files, expected):
    monkeypatch.setenv("PATH", str(write(tmp_path / "bin", {"uv": "", "poetry": ""})))
    for manager in (tmp_path / "bin").iterdir():
        manager.chmod(0o755)
    assert astuple(detect(write(tmp_path / "work", files))) == expected


def test_a_manager_that_is_not_installed_does_not_run_the_tests(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    found = detect(write(tmp_path, {"poetry.lock": "", "pytest.ini": ""}))
    assert (found.package_manager, found.test_command) == ("poetry", "python3 -m pytest -q")
