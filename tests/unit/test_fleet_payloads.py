import pytest

from dispatcher.domain.budget import Cap
from dispatcher.domain.evidence import Criterion
from dispatcher.domain.item import Attachment, Comment, Item, Status
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import RunProgress
from dispatcher.fleet.payloads import JOB, JobPayload
from dispatcher.system.redact import Redactor
from dispatcher.task_files import with_body
from engines.contract import Usage


@pytest.mark.parametrize("data", [b"", bytes(range(256))])
def test_an_order_arrives_whole_but_for_the_secrets_in_what_people_wrote(data):
    def order(word):
        plan = RunPlan(
            "r", "1", "T", 1, "p", "l", "main", "b", Criterion(None, ("run hunter22",), 900.0, (), ())
        )
        item = Item(id="1", status=Status.READY, created_at=0, title=word, comments=(Comment(word),))
        item = with_body(item, f"## Criteria\n- {word}\n\n## Why\n{word}\n\nPins: all of the {word}.txt")
        return JobPayload(
            plan, item, RunProgress(), (), (Attachment("a", data + word.encode()),), Cap(1), Usage(), {}, None
        )

    arrived = JOB.read(JOB.write(order("hunter22").redacted(Redactor(["hunter22"]))))
    assert arrived == order("[redacted]")
    assert vars(arrived.item) == vars(order("[redacted]").item)
