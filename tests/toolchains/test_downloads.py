"""The real Go, Cargo, Maven and Gradle download through the proxy, in the default sandbox."""

import re

import pytest

from tests.support.app import commit
from tests.toolchains import samples


def configure(app, registry, sample, *, is_listed=True):
    inherited = [name for name in ("JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "GOFLAGS") if name in app.env]
    app.project.update(setup=sample.setup, gate=sample.gate, readable=[f"~/{sample.settings}"])
    app.project.update(inherit_env=inherited, network=[registry.entry("127.0.0.1")])
    app.project["network"] += map(registry.entry, sample.hosts if is_listed else ())


def green_report(app):
    report = app.cli("doctor").stdout
    assert re.search(r"gate quiz\s+green", report), report
    return report


@pytest.mark.parametrize("make", [samples.cargo, samples.maven, samples.gradlew])
def test_doctor_names_a_registry_until_it_is_listed(app, registry, make):
    sample = make(app, registry)
    configure(app, registry, sample, is_listed=False)
    assert f"refused connections to {registry.entry()}." in app.cli("doctor", exits=1).stdout
    assert not registry.hosts

    configure(app, registry, sample)
    assert "refused" not in green_report(app)
    assert registry.hosts == set(sample.hosts)


def test_what_a_wrapper_has_downloaded_on_the_base_serves_a_later_checkout(app, registry):
    configure(app, registry, samples.gradlew(app, registry))
    green_report(app)
    commit(app.repo, {"README": ""})
    green_report(app)
    assert registry.packages_sent == ["/gradle-bin.zip"]


def test_go_asks_its_checksum_database_about_a_new_dependency(app, registry):
    sample = samples.go(app, registry)
    app.git("rm", "quiz/go.sum", "go.work"), app.git("commit", "--message", "Remove the sums")
    sample.setup, sample.gate = None, f"cd quiz && go mod download {samples.GO_MODULE} && test -s go.sum"
    configure(app, registry, sample)
    assert f"refused connections to {registry.entry('sums.test')}." in app.cli("doctor", exits=1).stdout

    app.project["network"].append(registry.entry("sums.test"))
    green_report(app)


def test_the_lock_file_that_cargo_makes_is_no_part_of_the_work(app, registry):
    configure(app, registry, samples.cargo(app, registry))
    app.project["cross_check"] = False
    (record,) = app.night("echo '// More' >> src/lib.rs && cargo test && finish done ok")
    assert (record["disposition"], app.changed(record)) == ("done", {"src/lib.rs"})
