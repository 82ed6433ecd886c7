from tests.support.notices import phone  # noqa: F401
