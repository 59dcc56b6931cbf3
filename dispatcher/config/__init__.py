"""The config file: what it may say (`settings`), how it is found (`search`) and read (`file`)."""

from dispatcher.config.file import load_config
from dispatcher.config.resolved import Config
from dispatcher.config.search import find_config
from dispatcher.config.settings import Lane, Project

__all__ = ["Config", "Lane", "Project", "find_config", "load_config"]
