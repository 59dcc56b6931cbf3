"""A tracker for one worker, made of Markdown files. The folder that a file is in is its status."""

import time
from pathlib import Path

from dispatcher.plugins import Comment, Item, Status, Tracker, TrackerSettings, UnknownItem, read_task


class FolderSettings(TrackerSettings):
    path: Path  # a key of [tracker]


class Folder(Tracker[FolderSettings]):
    Settings = FolderSettings
    keeps = ("someday",)  # it is one more folder. With no `add` or `update`, it can store no date

    def items(self, *statuses: Status) -> list[Item]:
        return [self.get(file.stem) for status in statuses for file in self._folder(status).glob("*.md")]

    def get(self, item_id: str) -> Item:
        file = self._file(item_id)
        status = Status(file.parent.name)
        notes = sorted(self._folder("comments", file.stem).iterdir(), key=lambda note: note.stat().st_mtime)
        return Item(
            **vars(read_task(file)),
            id=file.stem,
            status=status,
            created_at=file.stat().st_mtime,
            assignee=self.worker if status is Status.ACTIVE else None,
            comments=tuple(Comment(n.read_text(), n.stem if n.suffix == ".run" else None) for n in notes),
        )

    def take(self, item: Item) -> bool:
        return self._shift(item.id, item.status, Status.ACTIVE)

    def release(self, item_id: str, status: Status) -> None:
        self._shift(item_id, Status.ACTIVE, status)

    def move(self, item_id: str, status: Status) -> None:
        self._shift(item_id, self.get(item_id).status, status)

    def comment(self, item_id: str, comment: Comment) -> None:
        name = f"{comment.key}.run" if comment.key else f"{time.time_ns()}.txt"
        (self._folder("comments", item_id) / name).write_text(comment.text)

    def _shift(self, item_id: str, old: Status, new: Status) -> bool:
        """A rename is atomic, and fails if a person has moved the file first."""
        try:
            (self._folder(old) / f"{item_id}.md").rename(self._folder(new) / f"{item_id}.md")
        except FileNotFoundError:
            return False
        return True

    def _file(self, item_id: str) -> Path:
        for file in (file for status in Status for file in self._folder(status).glob("*.md")):
            if file.stem == item_id:
                return file
        raise UnknownItem(item_id)

    def _folder(self, *names: str) -> Path:
        folder = self.config.path.parent.joinpath(self.settings.path, *names)
        folder.mkdir(parents=True, exist_ok=True)
        return folder
