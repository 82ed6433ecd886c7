"""Tells the person, through Apprise, that a run needs them or has failed, or a batch has ended."""
