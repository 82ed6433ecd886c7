from tests.support.gitea import hosted  # noqa: F401
