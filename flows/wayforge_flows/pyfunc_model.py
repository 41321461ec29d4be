"""The model-from-code that MLflow stores with each version, so that `mlflow.pyfunc.load_model` needs no pickle."""

from pathlib import Path
from typing import Any

import mlflow
import numpy as np

from wayforge.contracts.policy import EpisodeState, Policy
from wayforge.models.checkpoint import load_policy
from wayforge_serving import wire


class Navigator(mlflow.pyfunc.PythonModel):
    """The first step of an episode for each robot. Inputs and outputs are the tensors of the Triton models."""

    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self.policy = load_policy(Path(context.artifacts["checkpoint"]))

    # MLflow reads annotations on this method as a schema for lists of records, which tensors are not.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
        rows = zip(*map(np.asarray, model_input.values()), strict=True)
        seen = [wire.unpack(dict(zip(model_input, row, strict=True))) for row in rows]
        states, answers = [EpisodeState(0) for _ in seen], [{} for _ in seen]
        if isinstance(self.policy, Policy):
            for state, answer, decision in zip(states, answers, self.policy.reason(seen, states), strict=True):
                state.remember(decision)
                answer |= wire.pack_answer(decision)
        for answer, chunk in zip(answers, self.policy.act(seen, states), strict=True):
            answer |= wire.pack_answer(chunk)
        return {name: np.stack([answer[name] for answer in answers]) for name in answers[0]}


mlflow.models.set_model(Navigator())
