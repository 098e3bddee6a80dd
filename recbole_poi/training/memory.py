"""The most memory that this process holds during a run."""

import sys

import psutil


class PeakMemory:
    """The system knows the peak of the process's whole life. Where that was before this run, samples stand in."""

    def __init__(self) -> None:
        self._before, self._highest = _lifetime_peak(), 0.0
        self.sample()

    def sample(self) -> None:
        self.note(psutil.Process().memory_info().rss / 1e9)

    def note(self, gigabytes: float) -> None:
        self._highest = max(self._highest, gigabytes)

    @property
    def gigabytes(self) -> float:
        peak = _lifetime_peak()
        return max(self._highest, peak / 1e9) if peak > self._before else self._highest


def _lifetime_peak() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
