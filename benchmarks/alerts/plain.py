"""Two simpler detectors, which see only the totals."""

from collections import deque


class Threshold:
    """Overall precision is 0.01 or more below the engine's true precision."""

    def __init__(self, precision):
        self._floor = precision - 0.01
        self.firing, self.alarms = False, 0

    def see(self, snapshot):
        precision = snapshot.scores.pairwise.precision
        firing = precision is not None and precision <= self._floor
        self.alarms += firing and not self.firing
        self.firing = firing


class TotalsBurst:
    """Wrong pairs have risen, in 1 or 5 minutes, by more than twice what the score explains.

    The excess must be 100 and 0.01% of the pairs, and B-cubed must have lost 100 records' worth.
    """

    def __init__(self):
        self._samples = deque(maxlen=400)
        self.firing, self.alarms = False, 0

    def see(self, now, snapshot):
        self._samples.append((now, snapshot))
        firing = any(
            _burst(self._ago(now - span), snapshot, side)
            for span in (60_000, 300_000)
            for side in ("newer", "prior")
        )
        self.alarms += firing and not self.firing
        self.firing = firing

    def forget(self, since):
        """So that one trial's fault is not the reference for the next."""
        while self._samples and self._samples[-1][0] > since:
            self._samples.pop()

    def _ago(self, moment):
        generation = self._samples[-1][1].generation
        samples = [each for each in self._samples if each[1].generation == generation]
        return next((then for at, then in reversed(samples) if at <= moment), samples[0][1])


def _burst(then, now, side):
    claimed, claims = getattr(then.pairs, side), getattr(now.pairs, side)
    if not claimed or now.records.shared > 2 * then.records.shared:
        return False
    wrong = claimed - then.pairs.common
    excess = claims - now.pairs.common - wrong - 2 * wrong / claimed * (claims - claimed)
    score = "precision" if side == "newer" else "recall"
    before, after = (s.records.shared * (1 - getattr(s.scores.bcubed, score)) for s in (then, now))
    return excess >= max(100, claims / 10_000) and after - before >= 100
