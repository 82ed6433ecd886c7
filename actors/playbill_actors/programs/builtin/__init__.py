"""The programs that ship with Playbill."""
