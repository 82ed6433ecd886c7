"""`python -m playbill`."""

from playbill_hosts.cli.entry import main

main()
