import random
import string

import pytest

from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import PLACEHOLDER, Secrets
from playbill_actors.secrets.weak import is_made_up
from tests.support.cli import tool
from tests.support.folders import git, repository, snapshot, write
from tests.support.model_server import call

VALUE = "Zq81vT0pLw93Kd"


def learned(folder):
    secrets = Secrets()
    secrets.workspace = str(folder)
    learn_env_files(secrets, folder)
    return secrets


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (".env", "# API_TOKEN={}"),
        (".env", "#export API_TOKEN='{}' # old"),
        (".env", "A=1 # was TOKEN={}"),
        (".env", "# API_TOKEN: {}"),
        (".env", "MYSQL_PWD={}"),
        (".env", "stripeApiKey={}"),
        (".env", 'export  DB_PASS = "{}"'),
        (".env", "API_KEY: {}"),
        (".env", "set API_KEY={}"),
        (".env", '$env:API_KEY = "{}"'),
        (".env", 'BROKEN="unclosed\nAPI_KEY={}'),
        (".env.local", "DATABASE_URL=postgres://me:{}@db/x"),
        (".env", "# redis://:{}@cache"),
        (".env", "DB=Server=db;User Id=me;Password={};"),
        (".env", "DB=jdbc:mysql://db/x?user=me&password={}"),
        (".envrc", "export A=1 B_TOKEN={}"),
        (".dev.vars", "SESSION_SECRET={}"),
        (".npmrc", "//registry.npmjs.org/:_authToken={}"),
        (".npmrc", "; _password = {}"),
        (".yarnrc.yml", 'npmAuthToken: "{}"'),
        (".pypirc", "[pypi]\npassword = {}"),
        (".netrc", "machine host login me password {}"),
        (".pgpass", "db:5432:*:me:{}"),
        (".git-credentials", "https://me:{}@host"),
        ("credentials", "[default]\naws_secret_access_key = {}"),
        ("secrets.json", '{{"a":{{"clientSecret":"{}","b":1}}}}'),
        ("secrets.yaml", "db:\n  password: {}"),
        ("secrets.yaml", "password\u00a0:\u00a0{}"),
        ("prod.tfvars", 'db_password = "{}"'),
    ],
)
def test_a_secret_is_found_as_people_write_and_save_it(tmp_path, name, line):
    text = line.format(VALUE) + "\n"
    for content in (text, "\ufeff" + text.replace("\n", "\r\n"), text.encode("utf-16")):
        secrets = learned(write(tmp_path, {name: content}))
        assert PLACEHOLDER.sub("X", secrets.redact(f"<{VALUE}>")) == "<X>"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "# Get your token: https://example.com/settings/tokens"),
        (".env", "TOKEN_URL=https://example.com/oauth\nKEYBOARD_LAYOUT=us-international"),
        (".env", "GOOGLE_APPLICATION_CREDENTIALS=./keys/google.json"),
        (".env.example", f"API_KEY={VALUE}"),
        (".npmrc", "//registry.npmjs.org/:_authToken=${NPM_TOKEN}"),
        ("secrets.yaml", 'key: state/of-2024\npassword: "{{ .Values.password }}"'),
    ],
)
def test_what_is_no_secret_stays(tmp_path, name, text):
    assert learned(write(tmp_path, {name: text, "keys/google.json": ""})).redact(text) == text


@pytest.mark.parametrize(
    ("make", "password", "files"),
    [
        (write, "keycloak", {}),
        (write, "shop-2024", {"shop-2024/x": ""}),
        (repository, "keycloak", {"keycloak/realm.json": ""}),
        (repository, "my-shop-2024", {"README": "Welcome to my-shop-2024."}),
        (repository, "minio123", {"docs/setup.md": "Sign in with minio123."}),
        (repository, "a1b2c3d4e5", {"cache/a1b2c3d4e5/x": ""}),
    ],
)
def test_a_weak_password_is_hidden_only_where_it_is_given(tmp_path, make, password, files):
    write(make(tmp_path, files), {".env": f'ADMIN_PASSWORD="{password}"\n'})
    secrets = learned(tmp_path)
    assert not secrets.found_in(f"{password}/x".encode())
    text = f'{password}/x ADMIN_PASSWORD="{password}"'
    assert secrets.redact(text) == f'{password}/x ADMIN_PASSWORD="[REDACTED:ADMIN_PASSWORD]"'


def test_what_people_make_up_is_told_from_what_generators_make():
    made_up = ["Passw0rd!", "P@ssword1", "hunter2hunter2", "MySecretPassword", "dev-jwt-secret"]
    assert all(map(is_made_up, [*made_up, "12345678", "rabbitmq", "correcthorsebattery"]))
    chance = random.Random(0)
    for letters in (string.ascii_letters + string.digits, "0123456789abcdef"):
        assert not any(is_made_up("".join(chance.choices(letters, k=24))) for _ in range(500))


def test_a_password_that_a_tracked_file_gives_too_is_not_hidden_at_all(tmp_path):
    line = "ADMIN_PASSWORD=keycloak"
    assert not learned(repository(tmp_path, {"compose.yml": line, ".env": line})).found_in(line)


def test_a_secret_stays_one_though_it_was_committed_or_just_copied(tmp_path):
    env = f"A_KEY={VALUE}\nB_KEY=blue-horse-42\n"
    write(repository(tmp_path, {".env": env, "app.py": VALUE}), {"app.py": "blue-horse-42"})
    assert all(map(learned(tmp_path).found_in, (VALUE, "blue-horse-42")))


def test_outside_a_repository_a_file_that_holds_a_password_does_not_make_it_public(tmp_path):
    write(tmp_path, {".env": "A_KEY=blue-horse-42", "local.py": "blue-horse-42"})
    assert learned(tmp_path).found_in("blue-horse-42")


def test_a_weak_password_hides_no_change_and_leaves_undo_on(cli):
    files = {".gitignore": ".env\n", "keycloak/realm.json": '{"realm": "keycloak"}\n'}
    write(repository(cli.workspace, files), {".env": "ADMIN_PASSWORD=keycloak\n"})
    before = snapshot(cli.workspace)
    edit = tool("edit_file", path="keycloak/realm.json", old="realm", new="name")
    turns = [tool("read_file", path=".env"), edit, "Done."]
    cli("run", "-m", "Mend keycloak.", "--model", cli.script(turns), "--yes")
    assert "=keycloak" not in str(cli.events())
    assert git(cli.workspace, "diff", "--name-only") == "keycloak/realm.json\n"
    assert '+{"name": "keycloak"}' in cli("diff", "last").stdout
    cli("undo", "last")
    assert snapshot(cli.workspace) == before


def test_every_tool_learns_a_credentials_file_before_it_shows_it(bench):
    bench.write({"web/.npmrc": f"_authToken={VALUE}\n"})
    write(bench.user, {".aws/credentials": f"aws_secret_access_key = {VALUE}\n"})
    for made in (
        call("read_file", path="web/.npmrc"),
        call("grep", pattern="auth"),
        call("shell", command="cat web/.n*"),
        call("shell", command="cat ~/.aws/credentials"),
    ):
        assert "[REDACTED:" in bench.one(made, yes=True).output and not bench.exposes(VALUE)
