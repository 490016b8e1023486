"""u' exp(A) v for many small generators A at once, and its derivatives. No term is negative, so none cancels.

The last axis is the piece of time. `hazards` (edge, piece) are rates times its length. States from `size` on are
exact absorptions, which only draw probability away.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landmarkflow.models.propagation import exponential

_LONGEST_SERIES = 12.0  # total hazard above which squaring matrices is quicker
_LEFT_OUT = 1e-12  # of a series


@dataclass(frozen=True)
class Exponentials:
    source: np.ndarray  # (edge,)
    destination: np.ndarray
    size: int
    hazards: np.ndarray

    def take(self, pieces: np.ndarray) -> "Exponentials":
        return Exponentials(self.source, self.destination, self.size, self.hazards.take(pieces, 1))

    @cached_property
    def _exits(self) -> np.ndarray:
        return (self.source == np.arange(self.size)[:, None]) @ self.hazards

    @cached_property
    def _stiff(self) -> np.ndarray:
        return np.flatnonzero(self._exits.max(0) > _LONGEST_SERIES)

    @cached_property
    def _shifted(self) -> tuple[np.ndarray, np.ndarray, int]:
        """B = A + cI with the least c that leaves nothing negative, exp(-c), and how many terms exp(B) needs."""
        inner, shift = self.destination < self.size, self._exits.max(0)
        matrices = np.zeros((self.size, self.size, len(shift)))
        matrices[self.source[inner], self.destination[inner]] = self.hazards[inner]
        matrices[range(self.size), range(self.size)] = shift - self._exits
        matrices[..., self._stiff] = shift[self._stiff] = 0
        largest = shift.max(initial=0)
        terms, chance = 1, np.exp(-largest) * largest
        while terms < largest or chance > _LEFT_OUT:
            terms += 1
            chance *= largest / terms
        return matrices, np.exp(-shift), terms + self.size - 1  # a long route needs its own terms first

    def _generators(self, copies: int) -> np.ndarray:
        """Of the stiff pieces, for `exponential`: on the diagonal `copies` times, then one state for exits."""
        rates = np.zeros((len(self._stiff), copies * self.size + 1, copies * self.size + 1))
        for first in range(0, copies * self.size, self.size):
            for a, b, hazard in zip(self.source, self.destination, self.hazards[:, self._stiff], strict=True):
                rates[:, first + a, first + b if b < self.size else -1] += hazard
        return rates

    def times(self, vectors: np.ndarray, from_left: bool = False) -> np.ndarray:
        """exp(A) v, or v' exp(A)."""
        (matrices, scale, terms), rule = self._shifted, "abn,an->bn" if from_left else "abn,bn->an"
        result = vectors
        for order in range(terms, 0, -1):
            result = vectors + np.einsum(rule, matrices, result) / order
        result = result * scale
        if len(self._stiff):
            whole = exponential(self._generators(1))[:, :-1, :-1].transpose(1, 2, 0)
            result[:, self._stiff] = np.einsum(rule, whole, vectors[:, self._stiff])
        return result

    def flows(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """u' exp(A), and the derivatives of u' exp(A) v by each entry of A, shaped (state, state, piece)."""
        matrices, scale, terms = self._shifted
        forward, backward = np.empty((2, terms + 1, *u.shape))
        forward[0], backward[terms] = u * scale, 0
        for order in range(1, terms + 1):
            np.einsum("abn,an->bn", matrices, forward[order - 1], out=forward[order])
            forward[order] *= 1 / order
        for order in range(terms, 0, -1):  # Horner's rule
            row = np.einsum("abn,bn->an", matrices, backward[order], out=backward[order - 1])
            row += v
            row *= 1 / order
        reached, derivatives = forward.sum(0), np.einsum("kan,kbn->abn", forward, backward)
        if len(stiff := self._stiff):
            reached[:, stiff], derivatives[..., stiff] = self._stiff_flows(u[:, stiff], v[:, stiff])
        return reached, derivatives

    def _stiff_flows(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """exp([[A, vu'], [0, A]]) has the derivatives in its corner (Van Loan 1978). A unit rate out pays for vu'."""
        size, rates, total = self.size, self._generators(2), u.sum(0) * v.max(0) + 1e-300
        rates[:, :size, size:-1] = np.einsum("bn,an->nba", v / total, u)
        rates[:, :-1, -1] += np.maximum(1 - np.pad(rates[:, :size, size:-1].sum(2), [(0, 0), (0, size)]), 0)
        whole = exponential(rates) * np.e
        return np.einsum("an,nab->bn", u, whole[:, :size, :size]), whole[:, :size, size:-1].T * total
