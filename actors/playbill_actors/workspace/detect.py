"""Reads a workspace's own files to tell its language, framework, package manager and tests.

It starts no process, and the test command is always one of our own: nothing that a cloned
repository writes becomes a command.
"""

import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playbill_actors.config.reading import decode_text, parse_json, read_start
from playbill_events.errors import UsageError
from playbill_events.program import ProjectDetected

_LIMIT = 1024 * 1024


class _Folder:
    def __init__(self, path: Path, search_path: str | None) -> None:
        self.path = path
        self.which = partial(shutil.which, path=search_path)
        self.fault = ""
        """What is wrong with its package.json."""

    def has(self, *patterns: str) -> bool:
        return any(next(self.path.glob(pattern), None) for pattern in patterns)

    def text(self, *patterns: str) -> str:
        return "\n".join(map(_read, (p for each in patterns for p in sorted(self.path.glob(each)))))

    def first(self, choices: dict[str, str], otherwise: str) -> str:
        return next((choices[pattern] for pattern in choices if self.has(pattern)), otherwise)


def _read(path: Path) -> str:
    content = b""
    try:
        content = read_start(path, _LIMIT) if os.path.isfile(path) else b""
        return decode_text(content, path)
    except UsageError:
        return content.decode("latin-1")


def _named(text: str, names: dict[str, str]) -> str:
    """The first of these whose pattern stands in the text as a whole word, outside comments."""
    text = re.sub(r"(?m)^\s*(?:#|//|description\b|keywords\b).*", "", text)
    words = {name: rf"(?i)(?<![\w-])(?:{sign or name})(?![\w-])" for name, sign in names.items()}
    return next((name for name, word in words.items() if re.search(word, text)), "")


def _python(folder: _Folder) -> ProjectDetected | None:
    manifests = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile")
    if not folder.has(*manifests, "tox.ini", "pytest.ini", "manage.py"):
        return None
    return _python_from(folder, folder.text(*manifests, "tox.ini", "requirements/*.txt"))


def _loose_python(folder: _Folder) -> ProjectDetected | None:
    return _python_from(folder, "") if folder.has("*.py", "test*/*.py", "src/*/*.py") else None


def _python_from(folder: _Folder, manifests: str) -> ProjectDetected:
    locks = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
    manager = folder.first(locks, "poetry" if "[tool.poetry" in manifests else "pip")
    frameworks = dict.fromkeys(["django", "fastapi", "flask", "starlette", "tornado"], "")
    framework = "django" if folder.has("manage.py") else _named(manifests, frameworks)
    own = folder.first({python: python for python in (".venv/bin/python", "venv/bin/python")}, "")
    managed = manager != "pip" and folder.which(manager)
    python = own or (f"{manager} run python" if managed else "python3")
    patterns = ("test*/test*.py", "test*/*/test*.py", "test*.py", "*_test.py", "test*/*_test.py")
    tests = folder.text(*patterns)
    wants_pytest = "pytest" in manifests or folder.has("pytest.ini", "conftest.py", "*/conftest.py")
    if wants_pytest or re.search(r"(?m)^(?:async )?def test|^(?:import|from) pytest", tests):
        # A pytest of its own, such as pipx installs, is no module of the system's Python.
        alone = python == "python3" and _only_a_command(folder, "pytest")
        command = "pytest -q" if alone else f"{python} -m pytest -q"
    elif folder.has("manage.py"):
        command = f"{python} manage.py test"
    elif tests:
        loose = [name for name in ("tests", "test") if folder.has(f"{name}/test*.py")]
        start = [name for name in loose if not folder.has(f"{name}/__init__.py")]
        command = f"{python} -m unittest" + (f" discover -s {start[0]}" if start else "")
    else:
        command = ""
    return ProjectDetected("python", framework, manager, command)


def _only_a_command(folder: _Folder, name: str) -> bool:
    tool, python = folder.which(name), folder.which("python3")
    return tool is not None and os.path.dirname(tool) != os.path.dirname(python or "")


def _node(folder: _Folder) -> ProjectDetected | None:
    if not folder.has("package.json"):
        return None
    needs, script, declared = set[str](), "", ""
    try:
        package = parse_json(folder.text("package.json"), "package.json")
        needs = {*package.get("dependencies", ()), *package.get("devDependencies", ())}
        script = str(package.get("scripts", {}).get("test", ""))
        declared = str(package.get("packageManager", "")).partition("@")[0]
    except UsageError as error:
        folder.fault = str(error)
    except (TypeError, AttributeError):
        folder.fault = "package.json must be an object, and so must its scripts and dependencies."
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun"}
    manager = declared if declared in ("npm", "pnpm", "yarn", "bun") else folder.first(locks, "npm")
    frameworks = {"next": "next", "nuxt": "nuxt", "@sveltejs/kit": "sveltekit", "astro": "astro"}
    frameworks |= {"@angular/core": "angular", "@nestjs/core": "nestjs"}
    frameworks |= {n: n for n in ("react-native", "react", "vue", "svelte", "express", "fastify")}
    if script and "no test specified" not in script:
        command = "bun run test" if manager == "bun" else f"{manager} test"
    elif runner := next((name for name in ("vitest", "jest", "mocha") if name in needs), ""):
        command = f"npx {runner}" + " run" * (runner == "vitest")
    else:
        command = "node --test" if folder.has("test/*.*js", "*.test.*js", "*/*.test.*js") else ""
    typed = "typescript" in needs or folder.has("tsconfig.json")
    framework = next((name for need, name in frameworks.items() if need in needs), "")
    return ProjectDetected("typescript" if typed else "javascript", framework, manager, command)


def _go(folder: _Folder) -> ProjectDetected | None:
    if not folder.has("go.mod"):
        return None
    names = {"gin": "gin-gonic/gin", "echo": "labstack/echo", "fiber": "gofiber/fiber"}
    framework = _named(folder.text("go.mod"), names | {"chi": "go-chi/chi"})
    return ProjectDetected("go", framework, "go", "go test ./...")


def _rust(folder: _Folder) -> ProjectDetected | None:
    if not folder.has("Cargo.toml"):
        return None
    manifest = folder.text("Cargo.toml")
    framework = _named(manifest, dict.fromkeys(["axum", "actix-web", "rocket", "tauri"], ""))
    command = "cargo test" + " --workspace" * ("[workspace]" in manifest)
    return ProjectDetected("rust", framework, "cargo", command)


def _java(folder: _Folder) -> ProjectDetected | None:
    if folder.has("pom.xml"):
        manager, command = "maven", f"{folder.first({'mvnw': './mvnw'}, 'mvn')} -B -q test"
    elif folder.has("build.gradle*", "settings.gradle*"):
        manager, command = "gradle", f"{folder.first({'gradlew': './gradlew'}, 'gradle')} test"
    else:
        return None
    names = {"spring": "springframework", "quarkus": "", "micronaut": ""}
    framework = _named(folder.text("pom.xml", "build.gradle*"), names)
    language = "kotlin" if folder.has("src/main/kotlin") else "java"
    return ProjectDetected(language, framework, manager, command)


def _ruby(folder: _Folder) -> ProjectDetected | None:
    if not folder.has("Gemfile"):
        return None
    framework = _named(folder.text("Gemfile"), {"rails": "", "sinatra": ""})
    runners = {"spec": "bundle exec rspec", "bin/rails": "bin/rails test"}
    command = folder.first(runners | {"Rakefile": "bundle exec rake test"}, "")
    return ProjectDetected("ruby", framework, "bundler", command)


_DETECTORS = (_go, _rust, _java, _python, _ruby, _node, _loose_python)


def detect(
    workspace: Path, search_path: str | None = None, warn: Callable[[str], None] = lambda text: None
) -> ProjectDetected:
    """Of several languages, the first that has tests counts. Blocking."""
    folder = _Folder(workspace, search_path)
    found = [project for detector in _DETECTORS if (project := detector(folder))]
    if folder.fault:
        warn(f"{folder.fault} No test command is taken from it until you mend it.")
    if tested := next((project for project in found if project.test_command), None):
        return tested
    best = found[0] if found else ProjectDetected()
    if re.search(r"(?m)^test\s*:(?!=)", folder.text("[Mm]akefile", "GNUmakefile")):
        return ProjectDetected(best.language, best.framework, best.package_manager, "make test")
    return best
