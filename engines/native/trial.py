"""One tiny real tool call, by which `doctor` finds out whether a lane's model can work at all."""

from collections.abc import Callable, Mapping
from contextlib import closing

from engines.catalog import Catalog
from engines.contract import Unavailable
from engines.failures import Fault
from engines.native.apis.contract import Reply
from engines.native.client import Client, ProviderError
from engines.native.conversation import user_message
from engines.native.settings import NativeSettings
from engines.native.text_calls import with_calls_from_text
from engines.native.window import SMALLEST_WINDOW, advice_on
from engines.tools import Finish
from engines.transport import TimedOut, Transport, Unreachable

_SYSTEM = "You are testing a connection. Reply only with a tool call."
_PROMPT = 'Call the tool `finish` with the disposition "done" and the summary "ok".'
_REPLY_TOKENS = 2_000  # enough for a model that thinks first
_SILENCE_SECONDS = 300  # enough for a local server to load a large model


def try_tool_call(
    settings: NativeSettings, environment: Mapping[str, str], on_wait: Callable[[], None]
) -> str:
    """Return what was found. Raises `Unavailable` if the model makes no call, or its window is of no use."""
    with closing(Transport(settings.headers(environment), on_wait)) as transport:
        client = Client(settings, transport)
        reply = _ask(client, settings.max_output_tokens or _REPLY_TOKENS)
        window = Catalog(transport, settings.api_root).window(settings.model)
    if not with_calls_from_text(reply, [Finish.name], client.api).calls:
        said = reply.refusal or reply.text.strip()[:200] or "nothing"
        when = " before its reply was cut off" if reply.truncated else ""
        raise Unavailable(f"{settings.model} was asked for a tool call, and made none{when}. It said: {said}")
    if window is None:
        return f"it made a tool call; its window is taken to be {settings.context_tokens:,} tokens"
    if window < SMALLEST_WINDOW:
        raise Unavailable(advice_on(window))
    return f"it made a tool call; the server's window is {window:,} tokens"


def _ask(client: Client, tokens: int) -> Reply:
    api = client.api
    while True:
        request = api.request(_SYSTEM, [user_message(_PROMPT)], [Finish.spec()])
        try:
            return client.send(request, api.reply_limit(tokens, is_needed=True), _SILENCE_SECONDS)
        except (Unreachable, TimedOut) as error:
            raise Unavailable(str(error)) from None
        except ProviderError as error:
            if not (error.fault in (Fault.UNSUPPORTED, Fault.UNKNOWN) and api.adapt_to(str(error))):
                raise Unavailable(str(error)) from None
