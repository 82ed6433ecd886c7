"""Gives git settings through its environment, where its children get them and `ps` does not."""

from collections.abc import Iterable, Mapping


def with_git_settings(
    environ: Mapping[str, str], settings: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """They come after those that the environment has already."""
    given, added = environ.get("GIT_CONFIG_COUNT", ""), dict(environ)
    for number, (key, value) in enumerate(settings, int(given) if given.isdecimal() else 0):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        added["GIT_CONFIG_COUNT"] = str(number + 1)
    return added
