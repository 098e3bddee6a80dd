"""A check of the clock: people sleep at night, so a city that is busy then and quiet by day is hours off."""

from dataclasses import dataclass

import numpy as np

_HOUR = 3600
_NIGHT, _SPAN = 2, 4  # 02:00 to 06:00, the quietest hours of every city that we have
_BUSY_NIGHT = 0.09  # of the check-ins; right files have had at most 0.076 there, and wrong ones at least 0.11
_QUIET = 0.6  # of the night's check-ins
_STANDARD_ERRORS = 4.5  # twenty spans are tried, and data with no rhythm must pass
_MIN_ROWS, _MAX_ROWS, _MIN_HOURS = 200, 200_000, 12


@dataclass(frozen=True)
class BusyNight:
    share: float
    quiet_from: int  # the hour
    quiet_share: float

    @property
    def shift(self) -> int:
        """The hours to add, so that the quiet ones fall at night."""
        return (_NIGHT - self.quiet_from + 11) % 24 - 11

    def __str__(self) -> str:
        return (
            f"{self.share:.0%} of the check-ins fall between {_span(_NIGHT)} local time, and the quiet hours are "
            f"{_span(self.quiet_from).replace('and', 'to')} ({self.quiet_share:.0%})"
        )


def sample_rows(usable: np.ndarray) -> np.ndarray:
    """Enough of the rows to judge by, from all over the file."""
    rows = np.flatnonzero(usable)
    return rows if len(rows) <= _MAX_ROWS else np.random.default_rng(0).choice(rows, _MAX_ROWS)


def busy_night(user: np.ndarray, local_time: np.ndarray) -> BusyNight | None:
    """None if the clock looks right, or if the check-ins cannot tell."""
    # A burst of one person's check-ins counts once.
    hours = np.unique(np.floor_divide(local_time, _HOUR).astype(np.int64) + (user.astype(np.int64) * 24 << 24)) % 24
    by_hour = np.bincount(hours, minlength=24)
    if len(hours) < _MIN_ROWS or np.count_nonzero(by_hour) < _MIN_HOURS:
        return None
    by_span = sum(np.roll(by_hour, -hour) for hour in range(_SPAN))
    quiet_from = int(np.argmin(by_span))
    night, quiet = np.take(by_span, [_NIGHT, quiet_from])
    clearly = quiet < _QUIET * night and night - quiet > _STANDARD_ERRORS * np.sqrt(night + quiet)
    if night < _BUSY_NIGHT * len(hours) or not clearly:
        return None
    return BusyNight(night / len(hours), quiet_from, quiet / len(hours))


def _span(start: int) -> str:
    return f"{start:02}:00 and {(start + _SPAN) % 24:02}:00"
