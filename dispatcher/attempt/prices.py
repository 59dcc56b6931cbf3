"""What a lane's requests cost: by its own prices, or else by the table that comes with `genai-prices`."""

import contextlib
from dataclasses import astuple
from typing import Any

from dispatcher.config import Lane
from dispatcher.domain.budget import Prices
from engines.contract import Engine, Unavailable


def lane_prices(lane: Lane, engine: Engine[Any], model: str | None, input_tokens: int = 0) -> Prices | None:
    """Return the prices of a request for `model`, which is the lane's own if None.

    The lane's prices are those of its model, and an agent may ask for a dearer one. If the lane names no
    model, nothing says which they are for, so they are the least that is charged.
    """
    own = lane.prices
    if own and (own.is_free or model in (None, engine.model)):
        return own
    if not (model := model or engine.model):
        return None
    at_endpoint = _listed(model, input_tokens, engine.provider) if engine.provider else None
    if own and not engine.model:
        return Prices(*map(max, astuple(own), astuple(at_endpoint or own)))
    return at_endpoint or _listed(model, input_tokens, None)


class Unpriced(Unavailable):
    """A cap in dollars applies, and the cost of a request cannot be told."""

    def __init__(self, lane_name: str, model: str | None) -> None:
        super().__init__(
            f"a cap in dollars cannot bind lane {lane_name}, because no prices are known for "
            f"{repr(model) if model else 'its model'}. Add the lines `input_usd_per_million = PRICE` and "
            f"`output_usd_per_million = PRICE` to [lanes.{lane_name}], with 0 if the model costs nothing"
        )


def _listed(model: str, input_tokens: int, host: str | None) -> Prices | None:
    """Return a model's prices at a provider or, with no `host`, at the company that makes it."""
    import genai_prices  # its data is large. It reaches no network unless it is asked to update

    def rate(price: Any) -> float:
        if isinstance(price, genai_prices.types.TieredPrices):  # a long request costs more for every token
            tiers = (tier.price for tier in reversed(price.tiers) if input_tokens > tier.start)
            price = next(tiers, price.base)
        return float(price)

    with contextlib.suppress(LookupError):
        url = host and f"https://{host}/"
        found = genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=url).model_price
        listed = {unit: price for unit, price in vars(found).items() if price is not None}
        if not listed:  # the table's entry for a free model
            return Prices(0, 0, 0)
        cached = listed.get("cache_read_mtok", listed["input_mtok"])
        return Prices(rate(listed["input_mtok"]), rate(listed["output_mtok"]), rate(cached))
    return None
