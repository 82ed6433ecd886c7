"""`playbill key`."""

import os

import click

from playbill_events.signing import signing_key
from playbill_hosts.cli.context import home
from playbill_hosts.cli.saying import say_next
from playbill_hosts.terminal.hints import Hint


@click.command("key")
@click.option("--fingerprint", is_flag=True, help="Print the short form that `verify` shows.")
def command(fingerprint: bool) -> None:
    """Print the public signing key as PEM, for a reviewer to pin.

    The private key is PLAYBILL_SIGNING_KEY, or else is made on first use.

    \b
    Example:
      playbill key > me.pub
    """
    public = signing_key(home().data, os.environ).public
    click.echo(public.fingerprint if fingerprint else public.pem.rstrip())
    say_next(Hint("", "Give a reviewer the key as a file, for `playbill verify --key FILE`."))
