"""Runs the benchmarks, and writes each one's output between its marks in docs/performance.md.

make bench                      all of them, about an hour
make bench ARGS="peers scale"   some
"""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
PLOT = PAGE.with_suffix(".svg")
HEAD = "| Measure | Target | Result |\n|---|---|---|\n"
BENCHMARKS = {
    "baseline": ["bench_peers", "baseline", "--rounds", "7"],
    "peers": ["bench_peers", "peers", "--sizes", "1", "20", "200", "--plot", str(PLOT)],
    "resumes": ["bench_resumes"],
    "scale": ["bench_scale"],
    "durability": ["bench_durability"],
    "large": ["bench_large"],
    "soak": ["soak"],
    "hostile": ["hostile"],
    "sequences": ["sequences"],
    "tools": ["bench_tools"],
    "programs": ["bench_programs"],
    "bisect": ["bench_bisect"],
    "audit": ["bench_audit"],
    "history": ["bench_history"],
    "dashboard": ["bench_dashboard"],
    "frontends": ["bench_frontends"],
    "web": ["bench_web"],
    "fleet": ["bench_fleet"],
    "night": ["bench_night"],
}


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    for name in names or BENCHMARKS:
        module, *options = BENCHMARKS[name]
        arguments = [sys.executable, "-m", f"tests.benchmarks.{module}", *options]
        output = subprocess.check_output(arguments, text=True).strip()
        output = output if "|---" in output else HEAD + output
        print(f"{name}\n{output}\n", flush=True)
        before, _, after = re.split(f"<!-- /?{name} -->", PAGE.read_text())
        PAGE.write_text(f"{before}<!-- {name} -->\n{output}\n<!-- /{name} -->{after}")


if __name__ == "__main__":
    main(sys.argv[1:])
