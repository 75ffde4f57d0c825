"""The clock."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from neuro_net.coded_tool import tool


@tool
def get_current_date_time(
    utc_offset: float | None = None, iana_timezone: str | None = None
) -> dict[str, str]:
    """Get the current date and time, in UTC unless an offset or a time zone is given.

    Args:
        utc_offset: Hours ahead of UTC, such as -5 or 5.5. It wins over iana_timezone.
        iana_timezone: A time zone's name, such as Europe/Berlin.
    """
    zone = _zone(utc_offset, iana_timezone)
    now = datetime.now(zone)
    return {"date_time": now.isoformat(timespec="seconds"), "weekday": f"{now:%A}", "timezone": str(zone)}


def _zone(hours: float | None, name: str | None) -> tzinfo:
    if hours is not None:
        if not -24 < hours < 24:
            raise ValueError("utc_offset must be between -24 and 24 hours")
        return timezone(timedelta(hours=hours))
    try:
        return ZoneInfo(name.strip()) if name else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"there is no time zone '{name}'; use a name such as Europe/Berlin") from None
