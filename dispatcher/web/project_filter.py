"""The project that the pages are narrowed to. It is kept in a cookie, until the browser is closed."""

from urllib.parse import quote, unquote

from flask import Blueprint, redirect, request, url_for
from werkzeug.wrappers import Response

from dispatcher.config import Config
from dispatcher.results.inbox import Inbox

_COOKIE = "project"


def project_routes() -> Blueprint:
    routes = Blueprint("project", __name__)

    @routes.get("/project")
    def choose() -> Response:
        """Store the project that `name` names, or none, and go back to the page that offered it."""
        response = redirect(own_page(request.args.get("back", "")) or url_for("inbox"))
        response.set_cookie(_COOKIE, quote(request.args.get("name", "")), httponly=True, samesite="Lax")
        return response

    return routes


def own_page(address: str) -> str | None:
    """Return the address if it is that of a list or of the weekly review, and so leads to no other site."""
    return address if address.startswith(("/lists/", "/weekly")) and address.isprintable() else None


def chosen_project(config: Config) -> str | None:
    """Return the chosen project. A name that is not this config's hides nothing, as ports share cookies."""
    name = unquote(request.cookies.get(_COOKIE, ""))
    is_known = config.tracker_supplies_projects or (name in config.projects and len(config.projects) > 1)
    return name if name and is_known else None


def in_chosen_project(inbox: Inbox, config: Config) -> Inbox:
    project = chosen_project(config)
    return inbox.of_project(project) if project else inbox
