"""Totals for a small shop."""
