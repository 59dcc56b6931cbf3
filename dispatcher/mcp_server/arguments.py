"""The form of the arguments that several tools take."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from dispatcher.task_files import LARGEST_BYTES

Id = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, int) else value),
    Field(max_length=200, description="An item's id."),
]
Text = Annotated[str, Field(max_length=LARGEST_BYTES)]
