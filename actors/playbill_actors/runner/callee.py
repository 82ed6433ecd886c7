"""The process in which a `call` step's function runs. It imports nothing of Playbill's.

Its order comes in the environment. Its reply is one JSON object on stdout, so whatever the
function prints goes to stderr.
"""

import inspect
import itertools
import json
import os
import pkgutil
import re
import sys
import traceback
from importlib.util import find_spec


def _reply() -> str:
    pieces = (os.environ.pop(f"PLAYBILL_CALL_{number}", "") for number in itertools.count())
    target, arguments, sys.path[:], workspace = json.loads(
        bytes.fromhex("".join(itertools.takewhile(bool, pieces)))
    )
    # Only if need be: on the path, a cloned repository could answer any optional import.
    if find_spec(re.split("[.:]", target)[0] or "_") is None:
        sys.path.append(workspace)
    try:
        function = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        return json.dumps({"error": f"cannot be imported: {error}."})
    value = function(**arguments)
    if inspect.iscoroutine(value):
        import asyncio

        value = asyncio.run(value)
    try:
        return json.dumps({"value": value}, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        return json.dumps({"error": f"returned something that is not JSON: {error}."})


def main() -> None:
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as replies:
        os.dup2(2, 1)
        try:
            replies.write(_reply())
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = "" if last.filename == __file__ else f" ({last.filename}, line {last.lineno})"
            said = f"raised {type(error).__name__}{where}: {error}"
            # Our own errors are written for the person, and need no place.
            plain = type(error).__module__.startswith("playbill_")
            replies.write(json.dumps({"error": f"failed: {error}" if plain else said}))


if __name__ == "__main__":
    main()
