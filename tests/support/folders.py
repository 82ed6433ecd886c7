"""Real folders and git repositories, written and read in one line."""

import os
import subprocess
from pathlib import Path

GIT_ENVIRON = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments, stdin=b""):
    done = subprocess.run(
        ["git", *map(str, arguments)], cwd=folder, env=GIT_ENVIRON, input=stdin, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return os.fsdecode(done.stdout)


def write(folder, files):
    """Values are text, bytes, None to delete, or (mode, content) as `snapshot` gives them."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        path = Path(folder, name)
        mode, content = value if isinstance(value, tuple) else ("file", value)
        if content is None or mode == "link" or path.is_symlink():
            path.unlink(missing_ok=True)
        if content is None:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == "link":
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(os.fsencode(content))
            path.chmod(0o755 if mode == "executable" else 0o644)
    return Path(folder)


def repository(folder, files):
    write(folder, files)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "Start")
    return Path(folder)


def snapshot(folder):
    """Every file and link but git's own, as {path: (mode, content)}."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*files, *folders) if name != ".git"):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = ("link", os.fsencode(os.readlink(path)))
            elif path.is_file():
                runs = path.stat().st_mode & 0o100
                found[name] = ("executable" if runs else "file", path.read_bytes())
    return found


def exactly(folder):
    """Every file, link and folder but git's own, as {path: (mode bits, content)}."""
    found = {name: content for name, (_, content) in snapshot(folder).items()}
    for parent, folders, _ in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        real = (Path(parent, name) for name in folders if not Path(parent, name).is_symlink())
        found |= {f"{path.relative_to(folder)}/": None for path in real}
    return {name: (Path(folder, name).lstat().st_mode, each) for name, each in found.items()}


def add_submodule(folder, path, files):
    """Commit a new submodule, whose origin lies beside the repository."""
    origin = repository(Path(folder).with_name(f"{Path(folder).name}-{Path(path).name}"), files)
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", origin, path)
    git(folder, "commit", "--quiet", "--message", "Add a submodule")
    return Path(folder, path)
