import tomllib

import pytest

from dispatcher.errors import UsageError
from dispatcher.verifier.proposed_setup import parse_setup


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("gate = ", "not valid TOML"),
        ('setup = "make"', "gate is required"),
        ('gate = " "', "gate: is empty"),
        ('gate = ["a", "b"]', "gate: should be a valid string"),
        ('[projects.quiz]\ngate = "make"', "projects is not a setting"),
        ('gate = "make"\nwritable = ["/"]', "writable is not a setting"),
        ('gate = "make"\ntest_reports = ["../*.xml"]', "inside the repository"),
        ('gate = "make"\nnetwork = ["https://a.example/"]', "must be a host"),
        (r'gate = "rm x\r make"', "U+000D"),
        (r'gate = "make \u202e"', "U+202E"),
        (r'gate = "make"' + "\n" + r'env = { A = "\u001b[2K" }', "U+001B"),
        (f'gate = "{"make; " * 1_000}"', "over 6,000 characters"),
        (f"gate = {'[' * 5_000}", "nested"),
        *(
            (f'gate = "make"\nenv = {{ {name} = "x" }}', f"only the maintainer can set {name}")
            for name in ("PATH", "HOME", "LD_PRELOAD", "https_proxy", "SSL_CERT_FILE")
        ),
        *(
            (f'gate = "make"\nenv = {{ {name} = "x" }}', f"only the maintainer can set {name}")
            for name in ("JAVA_HOME", "RUSTUP_HOME", "ANTHROPIC_BASE_URL", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(text, said):
    with pytest.raises(UsageError) as refusal:
        parse_setup(text)

    assert said in str(refusal.value)


def test_the_text_has_exactly_the_settings_that_approval_writes():
    proposal = parse_setup('# harmless\nGATE = "make \\"a b\\""\nnetwork = ["A.example"]\n[env]\nTZ = "UTC"')

    assert tomllib.loads(proposal.text) == proposal.settings
    assert proposal.settings == {"setup": "", "setup_inputs": [], "gate": 'make "a b"', "env": {"TZ": "UTC"}}
    assert """'make "a b"'""" in proposal.text and "harmless" not in proposal.text
    assert proposal.hosts == ("a.example",)
