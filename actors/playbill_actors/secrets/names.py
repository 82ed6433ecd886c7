"""Which names of variables and of files say that they hold a secret. It imports nothing of ours."""

import re

MIN_LENGTH = 8
"""A shorter value is no secret unless declared one: it would match too much ordinary text."""

MIN_DECLARED_LENGTH = 4

NOTIFY = "PLAYBILL_NOTIFY"
"""The variable that holds the URLs for notices, with whitespace between them. Each is a secret."""

FORGE_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GITEA_TOKEN")

ACTION_TOKEN = "PLAYBILL_ACTION_TOKEN"
"""The Action's token. Each of its runs gets that, only so as to keep it out of the log."""

_SURE = (
    r"(?:(?:API|ACCESS|SECRET|PRIVATE)[_-]?KEY|_KEY|TOKEN|SECRET|PASSW(?:OR)?D|CREDENTIALS?"
    r"|AUTHORIZATION)$"
)
_LIKELY = (
    r"(?:^|_)(?:KEY|APIKEY|TOKEN|PASS|PASSPHRASE|CREDENTIAL|CRED|AUTH|PAT|DSN)S?\d*(?:_|$)"
    r"|PASSW(?:OR)?D|SECRET|(?:_PWD?|_SALT|(?:DB|PG|SSH|SMTP)(?:PASS|PWD))\d*$"
)
_PUBLIC = r"_(?:FILE|PATH|DIR|SOCK|URL|URI|HOST|NAME|USER|TYPE|METHOD)$|^GIT_CONFIG_KEY_"
_WORD_BREAK = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[-.]"

_ENV_FILE = re.compile(r"\.env(?:rc|[._-](?!example|sample|template|dist).+)?|.+\.env")
_CREDENTIALS_FILE = re.compile(
    r"\.(?:npmrc|yarnrc(?:\.yml)?|pypirc|netrc|pgpass|git-credentials|my\.cnf|s3cfg|boto"
    r"|flaskenv|dev\.vars)|_netrc|pgpass\.conf|.+\.tfvars"
    r"|\.?(?:secrets?|credentials)(?:\.(?:toml|ya?ml|json|ini|properties))?"
)
_CREDENTIALS_PATHS = ("/.docker/config.json", "/.kube/config", "/gh/hosts.yml")
_KEY_FILE = re.compile(r"id_(?:rsa|dsa|ecdsa|ed25519)|.+\.(?:pem|key)")


def is_surely_secret(name: str) -> bool:
    """Whether the name alone is reason enough to hide a value, however short or plain."""
    return re.search(_SURE, name.upper()) is not None


def is_secret_name(name: str) -> bool:
    words = re.sub(_WORD_BREAK, "_", name).upper()
    likely = re.search(_LIKELY, words) or re.search(_LIKELY, name.upper())
    return bool(likely or is_surely_secret(name)) and not re.search(_PUBLIC, words)


def is_env_file(name: str) -> bool:
    return "env" in name and _ENV_FILE.fullmatch(name) is not None


def holds_credentials(path: str) -> bool:
    name = path.rpartition("/")[2]
    known = is_env_file(name) or _CREDENTIALS_FILE.fullmatch(name) is not None
    return known or f"/{path}".endswith(_CREDENTIALS_PATHS)


def is_secret_file(path: str) -> bool:
    """Whether it holds credentials, or may hold a private key."""
    return holds_credentials(path) or _KEY_FILE.fullmatch(path.rpartition("/")[2]) is not None
