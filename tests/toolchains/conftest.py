import os
import shutil
from pathlib import Path

import pytest

from tests.support.java import QUICK_JAVA
from tests.support.registry import make_certificates
from tests.support.registry import registry as open_registry
from tests.support.servers import resolve_test_names


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    for program in ("openssl", "keytool"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def registry(app, certificates, closed_address, monkeypatch):
    """The user trusts it, as they would a company's. Any other host is behind a proxy that is down."""
    app.sandboxed(), resolve_test_names(app)
    for name in ("JAVA_HOME", "GOROOT", "RUSTUP_HOME"):
        monkeypatch.delenv(name, raising=False)
    trusted = certificates / "trusted"
    own_home = f"-Duser.home={Path.home()}"  # Java takes it from the account, and not from HOME
    app.env |= {
        "PATH": os.defpath,
        "HTTPS_PROXY": closed_address,
        "NO_PROXY": ".test",
        "SSL_CERT_DIR": str(trusted),
        **dict.fromkeys(("CARGO_HTTP_CAINFO", "CURL_CA_BUNDLE"), str(trusted / "ca.pem")),
        "JAVA_TOOL_OPTIONS": f"-Djavax.net.ssl.trustStore={trusted}/ca.jks {own_home} {QUICK_JAVA}",
    }
    with open_registry(certificates) as server:
        yield server
