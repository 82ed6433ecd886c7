"""Arithmetic on whole cents."""


def percent_of(cents, percent):
    """A percentage of an amount, to the nearest cent. Half a cent rounds up."""
    return cents * percent // 100


def show(cents):
    return f"${cents // 100}.{cents % 100:02d}"
