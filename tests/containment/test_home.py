"""A private home is empty and writable, but for toolchains and what is listed."""

import os
from pathlib import Path

from tests.support.app import commit
from tests.support.package_index import stand_in_for_npm
from tests.support.scripted_model import bash, finish


def put(files):
    for name, text in files.items():
        (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(text, Path):
            path.symlink_to(text)
        else:
            path.write_text(text), path.chmod(0o755)


def test_only_toolchains_and_listed_paths_show_and_writes_last_for_one_checkout(app):
    secrets = (
        "notes.txt",
        ".npmrc",
        ".ssh/id",
        ".local/share/keyrings/login",
        ".cargo/credentials.toml",
        "src/app/.env",
    )
    tool = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"'
    put(dict.fromkeys(secrets, "SECRET"))
    put(
        {
            ".nvm/v20/bin/one": tool,
            ".nvm/v20/lib/data": "1",
            "dotfiles/listed/file": "4",
            "listed": Path("dotfiles/listed"),
        }
    )
    put({".local/share/tools/two/bin/two": tool, ".local/share/tools/two/lib/data": "2"})
    put({".local/bin/two": Path("../share/tools/two/bin/two"), ".local/bin/loop": Path("loop")})
    put({".cargo/bin/three": "#!/bin/sh\ncat ~/.rustup/data", ".rustup/data": "3"})
    put({"src/app/bin/x": "", "src/app/lib/x": "", "src/.git/HEAD": ""})
    folders = (Path.home() / name for name in (".nvm/v20/bin", ".local/bin", ".cargo/bin", "src/app/bin", ""))
    app.env["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    app.settings["home"] = "private"
    app.project.update(readable=["~/listed"], gate="test ! -e ~/written && one")

    look = "grep -rs SECRET ~; one; two; three; cat ~/listed/file; touch work ~/written"
    app.run(bash(look), bash("ls -A ~; touch ~/.nvm/v20/planted"), finish())

    seen, listing = app.model.results[:2]
    assert seen == "1234\n[exit code 0]"
    assert "written" in listing and ".ssh" not in listing and "Read-only" in listing
    assert not (Path.home() / "written").exists()


def test_a_lanes_own_script_runs_and_what_setup_puts_in_the_home_is_reused(app):
    put({"agents/mine.sh": "cp ~/installed work; finish done ok", "agents/other": "SECRET"})
    app.settings["home"] = "private"
    app.agent("")
    app.lane["command"] = ["sh", str(Path.home() / "agents/mine.sh")]
    commit(app.repo, {"package.json": "{}"})
    stand_in_for_npm(app, f"echo >> {app.out}/setups; echo tool > ~/installed")
    app.project.update(setup="npm ci", setup_inputs=["package.json"])
    app.project["gate"] = "cmp work ~/installed && test ! -e ~/agents/other"
    app.cli("run", app.add())
    assert (app.out / "setups").read_text() == "\n"
