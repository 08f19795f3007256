"""A provider's list prices, from the table that genai-prices ships. Nothing is fetched."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from promptshear.models.server.providers import SELF_HOSTING
from promptshear.models.server.settings import Prices, ServerSettings


def listed_prices(name: str, server: ServerSettings) -> Prices | None:
    """The address says whose price applies. A model's name alone never does."""
    if server.is_local:
        return None
    from genai_prices import Usage, calc_price  # It takes 0.3 s to import.

    tier = server.options.get("service_tier")
    try:
        day = [
            calc_price(
                Usage(),
                name,
                provider_api_url=server.base_url,
                genai_request_timestamp=datetime.now(UTC).replace(hour=hour),
                price_context={"service_tier": tier} if isinstance(tier, str) else None,
            )
            for hour in range(24)
        ]
    except LookupError:
        return None
    # Some hours are cheaper, and a cap must hold in all of them.
    found = max(day, key=lambda own: _rate(own.model_price.output_mtok) or 0)
    price, provider = found.model_price, found.provider
    fresh, output = _rate(price.input_mtok), _rate(price.output_mtok)
    if provider.id in SELF_HOSTING or not _is_whole_host(provider.api_pattern, server.base_url):
        return None
    if fresh is None or output is None or price.requests_kcount:  # Not a price by the token.
        return None
    return Prices(input=fresh, output=output, cached_input=_rate(price.cache_read_mtok))


def _rate(price: Any) -> float | None:
    """Of tiered prices, the first. The others are for very long prompts."""
    return None if price is None else float(getattr(price, "base", price))


def _is_whole_host(pattern: str, url: str) -> bool:
    """The library also takes api.openai.com.example.org for OpenAI."""
    match, parts = re.match(pattern, url), urlsplit(url)
    assert match
    rest = f"{parts.scheme}://{parts.hostname}"[match.end() :]
    return not rest or (match[0].endswith(".") and "." not in rest)
