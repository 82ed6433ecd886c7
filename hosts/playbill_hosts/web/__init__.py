"""Frontends over HTTP: the web client, its WebSocket and the control socket."""
