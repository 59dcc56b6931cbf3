import pytest

from tests.forges.steps import drain

# It fixes the answer, resolves any conflict by keeping both sides, and adds a line to notes.txt for each run.
AGENT = """cat > $ROOT/brief; [ -e $ROOT/script ] && . $ROOT/script
echo 42 > answer.txt; touch notes.txt; sed -i '/^[<=>]\\{7\\}/d' notes.txt
number=$(($(grep -c ^run notes.txt) + 1)); echo "run $number" >> notes.txt; finish done "Summary $number."
"""


@pytest.fixture(autouse=True)
def _agent(app):
    app.agent(AGENT, max_nudges=0)


@pytest.fixture
def opened(app, forge):
    app.add()
    (record,) = drain(app)
    return record
