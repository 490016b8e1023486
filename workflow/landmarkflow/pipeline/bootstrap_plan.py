"""The order of work from the fitted models to their replicates and the model's file."""

from dataclasses import replace
from itertools import product

from landmarkflow.pipeline.jobs import Job, Key, Output, shards
from landmarkflow.pipeline.model_plan import ModelPlanner, once
from landmarkflow.pipeline.stages import fitting
from landmarkflow.study.targets import Target

_REPLICATES_PER_SHARD, _SAVED_SHARDS = 100, 2


class BootstrapPlanner(ModelPlanner):
    def replicates(self, model: str, landmark: float, target: Target) -> list[Output]:
        every = shards(self.study.bootstrap.replicates, _REPLICATES_PER_SHARD)
        return [self.shard(model, landmark, target, numbers) for numbers in every]

    def shard(self, model: str, landmark: float, target: Target, numbers: range) -> Output:
        key, arguments = self._scope(model, landmark, target)
        arguments |= {"seed": self.study.seed, "replicates": numbers}
        return self._add(fitting.bootstrap, replace(key, replicates=numbers), passes=len(numbers), **arguments)["fits"]

    def archive(self, model: str, landmark: float, target: Target) -> Output:
        key, arguments = self._scope(model, landmark, target)
        fits = self.replicates(model, landmark, target)[:_SAVED_SHARDS]
        landmarks = list(arguments["cohorts"])
        return self._add(fitting.pack_replicates, key, shards=fits, landmarks=landmarks, horizons=self.horizons)[
            "archive"
        ]

    @once
    def model_file(self) -> Job:
        study, archives = self.study, dict[tuple[str, str], list[Output]]()
        for (name, method), target in product(study.fitted_models.items(), study.targets):
            if study.bootstrap.replicates:
                found = dict.fromkeys(self.archive(name, landmark, target) for landmark in study.landmarks)
                archives[name, target.name if method.per_target else ""] = list(found)
        return self._add(fitting.save_model, Key(), model=self.model()["fitted"], replicates=archives)
