import subprocess
from pathlib import Path

from tests.shop import DISPATCHER, needs

UNIT = Path(__file__).parents[2] / "systemd" / "dispatcher.service"


@needs("systemd-analyze")
def test_systemd_accepts_the_user_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("%h/.local/bin/dispatcher", str(DISPATCHER)))
    done = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
