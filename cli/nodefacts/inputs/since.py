"""The value of --since."""

from datetime import UTC, datetime

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.base.text import parse_duration


def moment_of(text: str, now: float) -> datetime | None:
    if not text:
        return None
    if (seconds := parse_duration(text)) and seconds > 0:
        return datetime.fromtimestamp(max(now - seconds, 0), UTC)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(
            f"--since is {quoted(text)}; give a duration such as 12h or 7d, "
            "or a time such as 2027-01-31T08:00"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
