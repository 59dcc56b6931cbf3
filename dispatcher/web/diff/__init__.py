"""The diff viewer: one page of a diff, the routes for what a page leaves out, and comments on lines."""

from dispatcher.web.diff.characters import name_html
from dispatcher.web.diff.comments import parse_comments
from dispatcher.web.diff.routes import diff_routes
from dispatcher.web.diff.view import diff_view

__all__ = ["diff_routes", "diff_view", "name_html", "parse_comments"]
