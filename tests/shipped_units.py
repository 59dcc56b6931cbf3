"""The units in systemd/, for those who package dispatcher or install it by hand. `make docs` writes them."""

from pathlib import Path

from dispatcher.service.units import UnitSettings, units

FOLDER = Path(__file__).parents[1] / "systemd"
PATH = "/usr/local/bin:/usr/bin:/bin"
SYSTEM = UnitSettings(
    program=Path("/usr/local/bin/dispatcher"),
    config=Path("/etc/dispatcher/dispatcher.toml"),
    env_file=Path("/etc/dispatcher/env"),
    path=PATH,
    user="dispatcher",
    writable=(Path("/var/lib/dispatcher"),),
)
USER = UnitSettings(
    program=Path("HOME/.local/bin/dispatcher"),
    config=Path("HOME/.config/dispatcher/dispatcher.toml"),
    env_file=Path("HOME/.config/dispatcher/env"),
    path=f"HOME/.local/bin:{PATH}",
)


def shipped():
    return {
        FOLDER / kind / name: text.replace("HOME/", "%h/")
        for kind, host in (("system", SYSTEM), ("user", USER))
        for name, text in (units(host) | units(host, fleet_flags=[])).items()
    }


if __name__ == "__main__":
    for file, text in shipped().items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
