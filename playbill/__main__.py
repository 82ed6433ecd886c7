"""`python -m playbill`."""

from playbill.hosts.cli.entry import main

main()
