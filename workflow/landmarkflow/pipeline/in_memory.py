"""A study's models fitted in this process, with no validation, report or files."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from landmarkflow.errors import UserError, suggestion
from landmarkflow.models.direct import Multinomial
from landmarkflow.models.saved import SavedModel
from landmarkflow.models.saved_file import save_model
from landmarkflow.pipeline.bootstrap_plan import BootstrapPlanner
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.files import replacing
from landmarkflow.pipeline.memory import Memory
from landmarkflow.pipeline.new_people import Given, NewPredictions
from landmarkflow.pipeline.stages.fitting import whole_training
from landmarkflow.pipeline.workers import one_thread
from landmarkflow.study.names import number_text
from landmarkflow.study.schema import Study
from landmarkflow.study.targets import read_target


class FittedStudy:
    def __init__(self, study: Study, files: DataFiles) -> None:
        self._study, self._memory = study, Memory()
        self._planner = BootstrapPlanner(study, files, validate=False)
        with one_thread():
            self._model = self._memory.get(self._planner.model()["fitted"])

    def __repr__(self) -> str:
        landmarks = ", ".join(map(number_text, self._model.landmarks))
        return f"Models {', '.join(self._model.models)}, fitted at landmarks {landmarks}"

    def predict(
        self, people: Given, history: Given | None = None, intervals: bool = False, **options: object
    ) -> pd.DataFrame:
        """As `landmarkflow.predict`. The first call for intervals runs the bootstrap."""
        return NewPredictions(self._saved(intervals), people, options, history, intervals).frame()

    def save(self, path: str | PathLike[str], intervals: bool = False) -> None:
        """As a run's model.npz, but with the replicates that intervals need only if asked."""
        with replacing(Path(path)) as partial:
            save_model(self._saved(intervals), partial)

    def _saved(self, intervals: bool) -> SavedModel:
        with one_thread():
            return self._memory.get(self._planner.model_file()["saved"]) if intervals else self._model

    def statsmodels(
        self, landmark: float, origin: str, horizon: float, target: object = None, model: str | None = None
    ) -> Any:
        """One cell of a direct model, unshrunk, as statsmodels' `MultinomialResults`.

        The target and the model are by default the first.
        """
        study = self._study
        direct = {name: method for name, method in study.fitted_models.items() if isinstance(method, Multinomial)}
        event = study.targets[0] if target is None else read_target(target)
        model = model or next(iter(direct), "direct")
        for what, given, options in (
            ("a direct model", model, list(direct)),
            ("a landmark", number_text(landmark), list(map(number_text, study.landmarks))),
            ("a horizon", number_text(horizon), list(map(number_text, study.horizons))),
            ("an origin", origin, [study.graph.states[state] for state in study.graph.transient]),
            ("a target", event.name, [declared.name for declared in study.targets]),
        ):
            if given not in options:
                raise UserError(f"'{given}' is not {what} of this study. {suggestion(given, options)}")
        state = study.graph.states.index(origin)
        follow_up = self._memory.get(self._planner.follow_up(landmark, event, model))
        if obstacles := follow_up.support(state, horizon).obstacles:
            raise UserError(f"This cell is not estimable: {obstacles[0]}.")
        arguments = self._planner.fit(model, landmark, event).arguments
        given = self._memory.get({name: arguments[name] for name in ("dataset", "cohorts", "censorings")})
        return direct[model].statsmodels_results(whole_training(**given, target=event, horizons=(horizon,)), state)
