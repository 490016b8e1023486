"""A study's fitted models, with no subject's row in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.data.expressions import satisfies
from landmarkflow.errors import UserError
from landmarkflow.models.base import Fit
from landmarkflow.models.censoring import Reach
from landmarkflow.models.mixing import mix, stand_in
from landmarkflow.models.replicates import draw, unpack
from landmarkflow.models.risk_intervals import Spread
from landmarkflow.storable import storable
from landmarkflow.study.formula import parse_condition
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets import Process, Target


def predict_within(fit: Fit, people: People, process: Process, horizons: tuple[float, ...]) -> np.ndarray:
    """Predictions for those not known to be outside the fit's population, and NaN for the rest."""
    probability = fit.predict(people, process, horizons)
    condition = fit.basis.condition
    if condition and set(parse_condition(condition).variables) <= set(people.columns):
        return np.where(satisfies(condition, people) == 0, np.nan, probability)
    return probability


@storable
@dataclass(frozen=True)
class LandmarkModel:
    fits: dict[tuple[str, str], Fit]  # by the names of model and target; the latter is "" if one fit serves all
    blends: dict[tuple[str, str], dict[str, float]]  # each member's weight, by model and target
    followed: dict[tuple[str, str, int], np.ndarray]  # the horizons within follow-up, by model, target and origin
    ranges: dict[str, tuple[float, float] | None]  # of each predictor in training; None for a factor
    reach: Reach | None
    stand_ins: dict[str, tuple[str, ...]]  # by blend

    @property
    def imputable(self) -> set[str]:
        """The predictors that were ever missing in training."""
        designs = [design for fit in self.fits.values() for design in fit.designs.values()]
        designs += [self.reach.design] if self.reach else []
        return {name for design in designs for name in design.indicators}

    def fit(self, model: str, target: Target) -> Fit | None:
        return self.fits.get((model, target.name)) or self.fits.get((model, ""))

    def predict(self, people: People, process: Process, horizons: tuple[float, ...]) -> dict[str, np.ndarray]:
        """Each model's (horizon, outcome, person)."""
        by_model = {}
        for (name, target), fit in self.fits.items():
            if target in (process.target.name, ""):
                followed = self.followed[name, process.target.name, process.origin][:, None, None]
                by_model[name] = np.where(followed, predict_within(fit, people, process, horizons), np.nan)
        return self._with_blends(by_model, process, self.beyond(people, horizons))

    def _with_blends(
        self, by_model: dict[str, np.ndarray], process: Process, beyond: np.ndarray
    ) -> dict[str, np.ndarray]:
        for (name, target), weights in self.blends.items():
            if target == process.target.name and set(weights) <= set(by_model):
                stand_ins = [by_model[member] for member in self.stand_ins.get(name, ())]
                by_model[name] = stand_in(mix(by_model, weights), stand_ins, beyond)
        return by_model

    def bounds(
        self,
        estimates: Mapping[str, np.ndarray],
        replicates: Mapping[str, Sequence[Fit]],
        people: People,
        process: Process,
        horizons: tuple[float, ...],
    ) -> dict[str, np.ndarray]:
        """Each model's (lower or upper, horizon, outcome, person), about its `estimates`."""
        drawn = {name: draw(fits, people, process, horizons) for name, fits in replicates.items()}
        uncertain = np.isin(np.arange(len(process.outcomes)), process.possible_outcomes)[:, None]
        bounds = {}
        for name, values in self._with_blends(drawn, process, self.beyond(people, horizons)).items():
            members = self.blends.get((name, process.target.name), [name])
            fits = [fit for member in members if (fit := self.fit(member, process.target))]
            informants, widening = min(fit.informants(process.origin) for fit in fits), fits[0].basis.widening
            spread = Spread.of(np.concatenate([estimates[name][None], values]), informants, uncertain, widening)
            bounds[name] = np.array(spread.bounds)
        return bounds

    def beyond(self, people: People, horizons: tuple[float, ...]) -> np.ndarray:
        return self.reach.beyond(people, horizons) if self.reach else np.zeros((len(horizons), len(people)), bool)


@storable
@dataclass(frozen=True)
class SavedModel:
    graph: StateGraph
    time_unit: str
    horizons: tuple[float, ...]
    targets: tuple[Target, ...]
    models: tuple[str, ...]
    codes: dict[str, str]
    imputes: bool
    landmarks: dict[float, LandmarkModel]
    measurements: tuple[dict[str, Any], ...] = ()  # the column keys and max_age of each table of repeated measurements
    at_visits: bool = False
    # By the names of model and target, as in `LandmarkModel.fits`: archives that `unpack` opens.
    replicates: dict[tuple[str, str], tuple[np.ndarray, ...]] = field(default_factory=dict)

    @cached_property
    def _unpacked(self) -> dict[tuple[str, str], Mapping[float, list[Fit]]]:
        return {key: unpack(archives) for key, archives in self.replicates.items()}

    def replicates_at(self, time: float, target: Target) -> dict[str, list[Fit]]:
        """By model, for those that predict from there."""
        later, replicates = min(landmark for landmark in self.landmarks if landmark >= time), {}
        for name, served in self.at(time).fits:
            if served in (target.name, ""):
                fits = self._unpacked[name, served][later]
                replicates[name] = fits if time == later else [moved for fit in fits if (moved := fit.moved_to(time))]
        return replicates

    def at(self, time: float) -> LandmarkModel:
        """Between landmarks: the models that can predict there, within the limits of the next landmark."""
        if time in self.landmarks:
            return self.landmarks[time]
        earlier = max(landmark for landmark in self.landmarks if landmark < time)
        later = min(landmark for landmark in self.landmarks if landmark > time)
        following = self.landmarks[later]
        fits = {key: moved for key, fit in following.fits.items() if (moved := fit.moved_to(time))}
        blends = {
            key: weights for key, weights in following.blends.items() if set(weights) <= {name for name, _ in fits}
        }
        seen_until = earlier + max((fit.basis.window for fit in fits.values()), default=np.inf)
        seen = (seen_until >= later) | (time + np.array(self.horizons) <= seen_until)
        if not seen.any():
            raise UserError(
                f"the model has not seen the time from {seen_until:g} to {later:g}, which lies in no window. "
                "Add landmarks, or lengthen `window`."
            )
        followed = {cell: horizons & seen for cell, horizons in following.followed.items()}
        return replace(following, fits=fits, blends=blends, followed=followed)
