from tests.support.app import FIX, commit


def test_a_host_starts_the_engine_and_the_gate_in_the_projects_folder(app):
    commit(app.repo, {"answer.txt": "42\n", "api/answer.txt": "41\n"})
    app.project["workdir"] = "api"
    app.agent(f"{FIX}; finish done Fixed")
    record = app.run()
    assert (record["gate_green_on_base"], app.changed(record)) == (False, {"api/answer.txt"})
    assert record["host"]
