"""`python -m playbill_hosts.action work`, and then `keep`."""

import sys

import trio

from playbill_events.errors import PlaybillError
from playbill_hosts.action.job import Job
from playbill_projections.text import one_line

if __name__ == "__main__":
    try:
        job = Job.here()
        sys.exit(trio.run({"work": job.work, "keep": job.keep}[sys.argv[1]]))
    except PlaybillError as error:
        print(f"::error::{one_line(str(error), 2000)}")
        sys.exit(error.exit_code)
