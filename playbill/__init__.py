"""Playbill runs coding agents as programs and keeps every run as an append-only log."""
