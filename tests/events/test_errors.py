import sys

from playbill_events.errors import way_to_extra


def test_an_extra_is_installed_into_the_environment_that_playbill_is_in(tmp_path, monkeypatch):
    (prefix := tmp_path / "my-wizard").mkdir()
    monkeypatch.setattr(sys, "prefix", str(prefix))
    assert "run `pip install '.[mcp]'`." in way_to_extra("mcp")
    (prefix / "pipx_metadata.json").touch()
    assert "run `pipx runpip my-wizard install '.[mcp]'`." in way_to_extra("mcp")
