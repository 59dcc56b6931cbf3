"""Storing a move of a run or a mission, as a compare-and-swap on its revision."""

from typing import Any

from dispatcher.database import Database
from dispatcher.domain.state_machine import AlreadyFinal, StaleRevision, StateMachine


def compare_and_swap(database: Database, moved: StateMachine[Any], **columns: object) -> None:
    """Write the new state and `columns`, if the stored row is still at the previous revision.

    Raises `AlreadyFinal` if the row has ended, and `StaleRevision` if someone else has written it.
    """
    table = f"{moved.noun}s"
    name = f"{moved.noun} {moved.id}"
    columns |= {"state": moved.state, "revision": moved.revision}
    if database.query(
        f"""UPDATE {table} SET {", ".join(f"{column} = ?" for column in columns)}
            WHERE id = ? AND revision = ? AND ended_at IS NULL RETURNING id""",
        *columns.values(),
        moved.id,
        moved.revision - 1,
    ):
        return
    (stored,) = database.query(f"SELECT state, revision, ended_at FROM {table} WHERE id = ?", moved.id)
    if stored["ended_at"] is not None:
        raise AlreadyFinal(f"{name} has already ended as {stored['state']}")
    raise StaleRevision(f"{name} is at revision {stored['revision']}, not {moved.revision - 1}")
