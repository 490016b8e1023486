"""Follow-up within the landmarks' windows, as time at risk and moves by stay and by moment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.histories import CENSORED, Histories, entering_stay, ranges, run_ends, run_starts
from landmarkflow.data.sample import AtLandmark, Sample
from landmarkflow.models.dropout import stabilised_weights
from landmarkflow.models.flexible.predictors import Predictors
from landmarkflow.models.flexible.timing import Timing, cut_up, grain_of, sojourn_cuts

_FEWEST_FOR_A_SOJOURN = 30  # stays that end


@dataclass(frozen=True)
class Exposure:
    """Of one state. A cell is the part of a stay, as seen from one landmark, that lies in one moment."""

    subject: np.ndarray  # (stay,)
    x: np.ndarray  # (predictor, stay)
    moments: np.ndarray  # (TIME, LAG, ...; moment)
    stay: np.ndarray  # (cell,) ascending
    moment: np.ndarray
    time: np.ndarray
    weight: np.ndarray
    destination: np.ndarray  # CENSORED but for the cell in which the stay ends
    sampling: np.ndarray  # (stay,) the part of the weight that stands for those who were not sampled
    vague: np.ndarray  # the cells whose time is half of a grouped piece, since the move lay somewhere in it
    sojourn_cuts: np.ndarray | None  # None if the sojourn is not looked at


class FollowUp:
    """A row is what was known of a subject at a landmark. If that never changes, each subject has just one."""

    def __init__(
        self, sample: Sample, sampling: np.ndarray, condition: str, predictors: Predictors, first_landmark: float
    ) -> None:
        """A cohort before the `first_landmark` is a lead-in, and is followed only up to there."""
        self.sample, self.sampling = sample, sampling
        views = [sample.at(landmark, condition) for landmark in sample.cohorts]
        self.window = views[0].cohort.window
        members = [np.flatnonzero(view.weights) for view in views]
        self.landmarks = np.array([view.cohort.landmark for view in views])
        self.place = np.repeat(np.arange(len(views)), list(map(len, members)))
        self.member = np.concatenate(members)
        self.subject = np.concatenate([view.cohort.subject[rows] for view, rows in zip(views, members, strict=True)])
        people = (
            view.people.only(predictors.design.variables).take(rows) for view, rows in zip(views, members, strict=True)
        )
        self.x = np.hstack([predictors.matrix(part, at) for part, at in zip(people, self.landmarks, strict=True)])
        self.reaches = np.zeros((len(sample.counts), len(views)), bool)
        self.reaches[self.subject, self.place] = True

        self.moves = self._moves()
        histories = sample.dataset.histories
        self.timing = Timing.of(
            histories.stop[self.moves], bool(histories.lead[self.moves].any()), [*self.landmarks], self.window
        )
        self.grain = grain_of(histories.stop[self.moves])
        self.opens, self.closes = (self.timing.settled(self.landmarks + shift) for shift in (0, self.window))
        self.lead_in_ends = self.opens[1] if self.landmarks[0] < first_landmark else None
        if self.lead_in_ends is not None:
            self.closes[0] = self.lead_in_ends
        self.covers = (self.opens[:, None] < self.timing.middles) & (self.timing.middles < self.closes[:, None])
        self.dropout = self._dropout(views, predictors.design.formula)
        _, first, own = np.unique(self.subject, return_index=True, return_inverse=True)
        self.changing = np.count_nonzero(self.x != self.x[:, first[own]], axis=1) > 0  # by predictor
        self.stacked = bool(self.changing.any() or self.dropout or predictors.markers)
        if not self.stacked:
            self.subject, self.place, self.x = self.subject[first], self.place[first], self.x[:, first]
        self.people = len(first)

    @property
    def row_weights(self) -> np.ndarray:
        return self.sample.counts[self.subject] / np.bincount(self.subject)[self.subject]

    def _moves(self) -> np.ndarray:
        """The stays that end in a transition within a window of their subject's."""
        histories = self.sample.dataset.histories
        stays = np.flatnonzero((histories.destination != CENSORED) & self.reaches[histories.subject].any(1))
        elapsed = histories.stop[stays, None] - self.landmarks
        slack = next(iter(self.sample.cohorts.values())).tolerance
        return stays[
            ((elapsed > slack) & (elapsed <= self.window + slack) & self.reaches[histories.subject[stays]]).any(1)
        ]

    def _dropout(self, views: Sequence[AtLandmark], formula: str) -> dict[int, np.ndarray]:
        """By landmark's place: (piece, member)."""
        since = (np.clip(self.timing.middles - view.cohort.landmark, 0, self.window) for view in views)
        weights = (stabilised_weights(view, formula, times) for view, times in zip(views, since, strict=True))
        return {place: table for place, table in enumerate(weights) if table is not None}

    def exposure(self, state: int, with_sojourn: bool) -> Exposure:
        histories, timing, tolerance = self.sample.dataset.histories, self.timing, self.timing.tolerance
        row, stay = self._stays(state)
        opens = self.opens[self.place[row]]
        closes = self.closes[self.place[row]] if self.stacked else np.full(len(row), timing.cuts[-1])
        begun, ended, vague = self._spans(stay)
        recorded = timing.settled(histories.stop[stay])
        inside = (recorded > opens + tolerance) & (timing.settled(histories.start[stay]) <= closes + tolerance)
        row, stay, opens, closes, begun, ended, vague = (
            a[inside] for a in (row, stay, opens, closes, begun, ended, vague)
        )
        destination = np.where(histories.stop[stay] <= closes + tolerance, histories.destination[stay], CENSORED)
        start, stop = np.clip(begun, opens, closes), np.clip(ended, opens, closes)
        span, piece, low, high = cut_up(start, stop, timing.cuts[1:-1], tolerance)

        entered = self._entered(stay, begun)
        lengths = (ended - entered)[(destination != CENSORED) & ~np.isnan(entered)]
        looked_at = with_sojourn and timing.shows_sojourns and len(lengths) >= _FEWEST_FOR_A_SOJOURN
        inner = sojourn_cuts(lengths, self.grain) if looked_at else None
        bins, sojourn = 1, np.zeros(len(span), int)
        if inner is not None:
            since, bins = np.nan_to_num(entered[span], nan=timing.cuts[0] - inner[-1] - self.window), len(inner) + 2
            part, sojourn, low, high = cut_up(low - since, high - since, inner, tolerance)
            span, piece = span[part], piece[part]
            sojourn[np.isnan(entered[span])] = bins - 1

        subject, place = self.subject[row], self.place[row][span] * self.stacked
        last = run_ends(span) if len(span) else np.zeros(0, bool)
        weight = self._weights(row, span, piece)
        kept = weight > 0
        moments, moment = self._moments(((place * len(timing.middles) + piece) * bins + sojourn)[kept], bins)
        return Exposure(
            subject,
            self.x[:, row],
            moments,
            span[kept],
            moment,
            np.maximum(high - low, 0)[kept],
            weight[kept],
            np.where(last, destination[span], CENSORED)[kept],
            self.sampling[subject],
            np.flatnonzero((last & (vague & (destination != CENSORED))[span])[kept]),
            inner,
        )

    def _stays(self, state: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row with each of its subject's stays in the state."""
        histories = self.sample.dataset.histories
        stays = np.flatnonzero((histories.source == state) & (self.sample.counts > 0)[histories.subject])
        low, high = (np.searchsorted(histories.subject[stays], self.subject, side) for side in ("left", "right"))
        row, place = ranges(low, high - low)
        return row, stays[place]

    def _spans(self, stay: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """When stays began and ended, and whether that end is the only move within a grouped piece.

        A move that was recorded at the end of a day, or of a year, lay somewhere within it.
        """
        histories, timing = self.sample.dataset.histories, self.timing
        start, stop = timing.settled(histories.start[stay]), timing.settled(histories.stop[stay])
        if not timing.grouped:
            piece = np.searchsorted(timing.cuts, stop - timing.tolerance) - 1
            ends_piece = np.abs(timing.cuts[np.minimum(piece + 1, len(timing.cuts) - 1)] - stop) <= timing.tolerance
            in_mass = np.isin(piece, timing.masses) & ends_piece
            width = np.where(in_mass, np.diff(timing.cuts).take(piece, mode="clip"), self.grain)
            return start, np.maximum(stop - width / 2 * (histories.destination[stay] != CENSORED), start), in_mass
        earlier, alone = _earlier_by(histories, timing)
        arrived = np.where(run_starts(histories.subject), 0, np.roll(earlier, 1))
        return start - arrived[stay] * (not timing.move_once), stop - earlier[stay], alone[stay]

    def _entered(self, stay: np.ndarray, begun: np.ndarray) -> np.ndarray:
        """When each stay's state was entered; NaN if that is unknown."""
        dataset, histories = self.sample.dataset, self.sample.dataset.histories
        entering = entering_stay(histories.subject, histories.source)[stay]
        entered = np.where(entering == stay, begun, histories.start[entering])
        return np.where(run_starts(histories.subject)[entering], dataset.since[histories.subject[stay]], entered)

    def _weights(self, row: np.ndarray, span: np.ndarray, piece: np.ndarray) -> np.ndarray:
        """By cell. A piece that lies in several of a subject's windows counts once in all."""
        subject = self.subject[row]
        windows = (self.reaches[subject].astype(np.float32) @ self.covers.astype(np.float32))[span, piece]
        weight = self.sample.counts[subject][span] * (windows > 0)
        if self.stacked:
            place, member = self.place[row][span], self.member[row][span]
            weight *= self.covers[place, piece] / np.maximum(windows, 1)
            for at, table in self.dropout.items():
                weight[place == at] *= table[piece[place == at], member[place == at]]
        return weight

    def _moments(self, keys: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
        used = np.bincount(keys, minlength=1) > 0
        place, piece, sojourn = np.unravel_index(
            np.flatnonzero(used), (len(self.landmarks), len(self.timing.middles), bins)
        )
        unknown = (sojourn == bins - 1) & (bins > 1)
        time, landmark = self.timing.middles[piece], self.landmarks[place]
        return np.array([time, time - landmark, landmark, np.where(unknown, (bins - 2) / 2, sojourn), unknown]), (
            np.cumsum(used) - 1
        )[keys]


def _earlier_by(histories: Histories, timing: Timing) -> tuple[np.ndarray, np.ndarray]:
    """By stay: spreads a subject's moves at one grouped time evenly over its piece. Also marks the lone ones."""
    moved = histories.destination != CENSORED
    first = run_starts(histories.subject, histories.stop)
    moves = histories.lead[first][np.cumsum(first) - 1] + 1
    piece = np.clip(np.searchsorted(timing.cuts, histories.stop - timing.tolerance) - 1, 0, len(timing.middles) - 1)
    within = (histories.stop > timing.cuts[0]) & (histories.stop <= timing.cuts[-1] + timing.tolerance)
    return moved * within * np.diff(timing.cuts)[piece] * (histories.lead + 1) / (moves + 1), moves == 1
