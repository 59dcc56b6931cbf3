"""The config file: what it may say (`settings`), and how it is found and read (`file`)."""

from dispatcher.config.file import find_config, load_config
from dispatcher.config.settings import Config, Lane, Project

__all__ = ["Config", "Lane", "Project", "find_config", "load_config"]
