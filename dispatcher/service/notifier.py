"""Messages to the maintainer, through apprise."""

import os
from collections.abc import Callable
from urllib.parse import urlsplit

from dispatcher.config.settings import Notify
from dispatcher.domain.text import strip_controls
from dispatcher.errors import UsageError

# Chat services read these characters as mentions and links, and an engine may have written the text.
_HARMLESS_LOOKALIKES = str.maketrans(
    "@<>", "\N{FULLWIDTH COMMERCIAL AT}\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\u203a"
)

Message = tuple[str, str]  # a title and a body


class Notifier:
    """Sends a message to each configured service.

    The constructor raises `UsageError` if the settings are wrong. A URL holds a secret, so no error shows
    one.
    """

    def __init__(self, settings: Notify) -> None:
        try:
            import apprise
        except ImportError:
            raise UsageError("notify needs an extra. Install dispatcher again, as '.[notify]'") from None
        urls = [*settings.urls, *os.environ.get(settings.urls_env or "", "").split()]
        if not urls:
            missing = f"{settings.urls_env} is not set" if settings.urls_env else "give urls or urls_env"
            raise UsageError(f"notify has nowhere to send: {missing}")
        self._services = apprise.Apprise()
        for number, url in enumerate(urls, 1):
            if not self._services.add(url):
                raise UsageError(f"notify: apprise does not understand URL number {number}. Correct it")

    def send(self, compose: Callable[[str], Message | None]) -> bool:
        """Send each service the message that `compose` returns for its network host, if it returns one.

        Return True if any service took it, or there was nothing to send. Sending again for one service that
        is down would repeat the message on the others.
        """
        sent = []
        for service in self._services:
            # A hosted service has an address of its own, and a token where its URL would have a host.
            host = urlsplit(str(getattr(service, "notify_url", ""))).hostname or str(service.host)
            if message := compose(host):
                title, body = (strip_controls(text).translate(_HARMLESS_LOOKALIKES) for text in message)
                sent.append(service.notify(body=body, title=title, body_format="text"))
        return any(sent) or not sent
