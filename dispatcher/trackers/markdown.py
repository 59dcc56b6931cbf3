"""The public name of the task file reader, for trackers that are plug-ins."""

from dispatcher.task_files import read_task

__all__ = ["read_task"]
