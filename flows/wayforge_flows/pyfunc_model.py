"""The model-from-code that MLflow stores with each version, so that `mlflow.pyfunc.load_model` needs no pickle."""

from pathlib import Path
from typing import Any

import mlflow
import numpy as np

from wayforge.models.checkpoint import load_policy
from wayforge.models.whole_body.policy import WholeBodyPolicy
from wayforge_serving import wire


class Navigator(mlflow.pyfunc.PythonModel):
    """One decision and one chunk for each robot. Inputs and outputs are the tensors of the Triton models."""

    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self.policy = load_policy(Path(context.artifacts["checkpoint"]))

    # MLflow reads annotations on this method as a schema for lists of records, which tensors are not.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
        tensors = {name: np.asarray(tensor) for name, tensor in model_input.items()}
        if isinstance(self.policy, WholeBodyPolicy):
            return wire.pack_motions(*self.policy.predict(wire.unpack_situation(tensors)))
        observations, states = wire.unpack(tensors)
        decisions = self.policy.reason(observations, states)
        for state, decision in zip(states, decisions, strict=True):
            state.remember(decision)
        return wire.pack_decisions(decisions) | wire.pack_chunks(self.policy.act(observations, states))


mlflow.models.set_model(Navigator())
