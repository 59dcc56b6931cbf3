"""`init` and then `doctor`, on a project with one dependency, for each tool that compiles."""

import tomllib

import pytest

from tests.toolchains import samples


@pytest.mark.parametrize(
    ("make", "more_hosts"),
    [(samples.go, ["sums.test"]), (samples.cargo, []), (samples.maven_3_9, []), (samples.gradle, [])],
)
def test_doctor_is_green_with_what_init_wrote_and_has_downloaded(app, registry, make, more_hosts):
    sample = make(app, registry)

    done = app.cli("init", "--base-url", app.model.url, cwd=app.repo)

    project = tomllib.loads((app.repo / "dispatcher.toml").read_text())["projects"]["repo"]
    assert (project.get("setup"), project["gate"]) == (sample.setup, sample.gate), done.stderr
    assert "the gate fails when the code is broken" in done.stderr, done.stderr
    assert set(project["network"]) == set(map(registry.entry, ("127.0.0.1", *sample.hosts, *more_hosts)))
    assert project["readable"] == [f"~/{sample.settings}"] and registry.packages_sent

    registry.packages_sent.clear()
    report = app.cli("doctor", cwd=app.repo).stdout
    assert "1 test: 1 passed" in report and "WARN" not in report, report
    assert not registry.packages_sent
