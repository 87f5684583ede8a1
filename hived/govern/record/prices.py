"""What some tokens cost, by the prices that the genai-prices package lists. Nothing is fetched."""

from hived.clients.agents.transcripts import Spent


def microdollars(spent: Spent) -> int | None:
    """Blocks. None if the model's price is not known."""
    from genai_prices import Usage, calc_price  # This import is slow, and many devices never need it.

    tokens = spent.tokens
    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_written,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_written,
        output_tokens=tokens.output,
    )
    try:
        return round(calc_price(usage, spent.model).total_price * 1_000_000)
    except (LookupError, ValueError):
        return None
