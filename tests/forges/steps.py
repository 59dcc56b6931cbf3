"""What the tests of forges do most often."""


def drain(app):
    return app.json("work", "--drain")


def brief(app):
    return (app.root / "brief").read_text()
