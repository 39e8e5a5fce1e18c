"""The model that `widemargin fit` saves."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.io.tables import ReadOptions, Table
from widemargin.io.tables.names import list_names
from widemargin.tables.inputs import Inputs, NamedInputs, inputs_from_state
from widemargin.tables.predictor import Predictor
from widemargin.tables.preprocessing import Preprocessor
from widemargin.tables.sources import Rows, iter_rows
from widemargin.tables.target import Target


@dataclass(eq=False)
class TableModel:
    """An estimator with all that it takes to apply it to a table: the columns, their preprocessing and the labels.

    `data` is a path, `sample:NAME`, a data frame, or a mapping of names to columns.
    """

    inputs: Inputs
    target: Target
    predictor: Predictor
    quality: dict[str, float] = field(default_factory=dict)

    @property
    def estimator(self) -> Any:
        return self.predictor.estimator

    @property
    def classes(self) -> list[str] | None:
        """The labels, in the order of `predict_proba`'s columns; None for a regression."""
        return self.target.labels.values if self.target.labels else None

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns that the estimator sees."""
        return self.predictor.preprocessor.output_names(self.inputs.features)

    def read(self, rows: Rows, unseen: Counter[str] | None = None) -> Any:
        """The raw features of a batch of rows, as `predictor` takes them."""
        if isinstance(rows, Table) and isinstance(self.inputs, NamedInputs):
            rows.parse_ahead(filter(rows.find, (column.name for column in self.inputs.columns)), self.estimator.n_jobs)
        return self.inputs.read(rows, unseen)

    def predict(self, data: Any, options: ReadOptions | None = None) -> np.ndarray:
        """Each row's label (as text) or quantity."""
        predicted = np.concatenate([self.predictor.predict(raw) for raw in self._read_batches(data, options)])
        return predicted if self.classes is None else np.array(self.classes, object)[predicted]

    def predict_proba(self, data: Any, options: ReadOptions | None = None) -> np.ndarray:
        """Each row's probability of each of `classes`."""
        n_classes = len(self.classes_with_probabilities())
        batches = self._read_batches(data, options)
        return np.concatenate([self.predictor.predict_proba(raw, n_classes) for raw in batches])

    def _read_batches(self, data: Any, options: ReadOptions | None) -> Iterator[Any]:
        return map(self.read, iter_rows(data, options, self.estimator.n_jobs))

    def classes_with_probabilities(self) -> list[str]:
        """`classes`, or an error that says why this model gives no probabilities."""
        if self.classes is None:
            raise ValueError("The model is a regression, which has no probabilities.")
        if not self.predictor.has_probabilities:
            raise ValueError(
                "The model gives no probabilities. Fit with --model svm, adaboost or gbdt, and leave probability on."
            )
        return self.classes

    def describe(self) -> dict[str, object]:
        facts: dict[str, object] = {"task": self.target.task, "target": self.target.name}
        if self.classes:
            facts["labels"] = list_names(self.classes)
        if isinstance(self.inputs, NamedInputs):
            for kind in Counter(column.kind for column in self.inputs.columns):
                facts[f"{kind} columns"] = list_names([c.name for c in self.inputs.columns if c.kind == kind])
        else:
            facts["LIBSVM features"] = len(self.inputs.indices)
        facts.update({f"held-out {name}": f"{value:.6g}" for name, value in self.quality.items()})
        facts["model"] = type(self.estimator).__name__
        return facts | {
            label: value for label, value in self.estimator.describe().items() if label.lower() not in facts
        }

    def _to_state(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs.to_state(),
            "target": self.target.to_state(),
            "preprocessor": vars(self.predictor.preprocessor),
            "estimator": self.estimator,
            "target_shift": self.predictor.target_shift,
            "target_scale": self.predictor.target_scale,
            "quality": self.quality,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> TableModel:
        inputs, target = inputs_from_state(state["inputs"]), Target.from_state(state["target"])
        preprocessor = Preprocessor.from_state(state["preprocessor"], len(inputs.features))
        estimator = state["estimator"]
        codes = getattr(estimator, "classes_", None)
        if codes is None or target.labels is None:
            classes_match = codes is None and target.labels is None
        else:
            classes_match = codes.dtype.kind == "i" and 0 <= codes.min() <= codes.max() < len(target.labels.values)
        if not classes_match or estimator.n_features_in_ != preprocessor.n_outputs:
            raise ValueError("the estimator does not fit the columns and labels")
        predictor = Predictor(preprocessor, estimator, float(state["target_shift"]), float(state["target_scale"]))
        return cls(inputs, target, predictor, {str(name): float(value) for name, value in state["quality"].items()})
