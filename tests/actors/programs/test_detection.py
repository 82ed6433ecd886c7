from tests.support.programs import data_of


def test_detection_is_an_event_and_the_program_then_the_caller_override_it(bench):
    bench.write({"go.mod": ""})
    take = bench.play(
        """
        project = { framework = "file", test_command = "file" }
        outputs.p = "{{ project }}"
        step = [{ run = "true" }]
        """,
        values={"project.test_command": "caller"},
    )
    assert list(take.outputs["p"].values()) == ["go", "file", "go", "caller"]
    assert data_of(take, "project.detected")[0]["test_command"] == "go test ./..."


def test_a_program_that_does_not_read_the_project_detects_nothing(bench):
    assert not data_of(bench.run("fix-tests", values={"test": "true"}), "project.detected")
