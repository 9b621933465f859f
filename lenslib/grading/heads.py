"""A correction to a judge's logit: a linear function of a summary of what it sees, added to its ONNX graph."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import onnx
from scipy.optimize import minimize
from scipy.special import expit, softmax

from lenslib.analysis import metrics
from lenslib.finders.views import CHANNELS, GRIDS

RINGS = (0, 2, 5, 9, 15, 24, 45)  # pixels from the centre
LIMITS = (-8.0, 3.0)  # of a correction, so that nothing under 0.05 can reach 0.5 on the strength of a few grades
LEAST_SLOPE = 0.3  # with which the finder's own logit counts, however little it varies among the graded
FREEDOMS = (1.0, 5.0, 25.0)  # prior variances of a correction's parts
INNER_FOLDS = 4
RECALL = 0.8  # the score that this share of the graded lenses reach stays as it was


class _Graph:
    """A copy of a network, to which calling this adds a node. Arrays among its inputs become constants."""

    def __init__(self, network: bytes) -> None:
        self.model = onnx.load_from_string(network)
        self.graph = self.model.graph

    def __call__(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        name = f"head/{len(self.graph.node)}"
        names = [each if isinstance(each, str) else f"{name}/{place}" for place, each in enumerate(inputs)]
        for each, label in zip(inputs, names, strict=True):
            if not isinstance(each, str):
                self.graph.initializer.append(onnx.numpy_helper.from_array(each, label))
        self.graph.node.append(onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def summary(self, kind: str) -> list[str]:
        """The last hidden layer; and a spectrum's features, or each channel's mean and scatter in rings."""
        hidden = [node for node in self.graph.node if node.op_type == "Relu"][-1].output[0]
        inputs = self.graph.input[0].name
        if kind == "spectra":
            return [hidden, inputs]
        size = GRIDS[kind].size
        distance = np.hypot(*np.indices((size, size)) - size // 2).ravel()
        rings = np.transpose([(low <= distance) & (distance < high) for low, high in pairwise(RINGS) if low < size / 2])
        pixels, means = self("Reshape", inputs, np.array([0, CHANNELS, -1])), (rings / rings.sum(axis=0)).astype("f4")
        mean, square = self("MatMul", pixels, means), self("MatMul", self("Mul", pixels, pixels), means)
        scatter = self("Sqrt", self("Abs", self("Sub", square, self("Mul", mean, mean))))
        return [hidden, self("Flatten", self("Concat", mean, scatter, axis=1))]

    def ending_in(self, *outputs: str) -> bytes:
        del self.graph.output[:]
        self.graph.output.extend(
            onnx.helper.make_tensor_value_info(each, onnx.TensorProto.FLOAT, None) for each in outputs
        )
        return self.model.SerializeToString()


def summarising(judge: bytes, kind: str) -> bytes:
    """A network that gives the judge's logits, and then each part of its summary."""
    graph = _Graph(judge)
    return graph.ending_in(graph.graph.output[0].name, *(graph("Identity", part) for part in graph.summary(kind)))


class Head(NamedTuple):
    """The correction is summary @ weights + bias. The chance of a lens grade is expit(slope * corrected + offset)."""

    weights: np.ndarray
    bias: float
    slope: float
    offset: float

    def added_to(self, judge: bytes, kind: str, outputs: int) -> bytes:
        """Only the first of the judge's outputs changes."""
        graph, first = _Graph(judge), np.eye(1, outputs, dtype=np.float32)
        product = graph(
            "MatMul", graph("Concat", *graph.summary(kind), axis=1), self.weights[:, None].astype("f4") * first
        )
        correction = graph("Clip", graph("Add", product, self.bias * first), *(np.array(each, "f4") for each in LIMITS))
        return graph.ending_in(graph("Add", graph.graph.output[0].name, correction))


def _loss(margins: np.ndarray, labels: np.ndarray) -> float:
    return float(np.logaddexp(0, np.where(labels, -margins, margins)).sum())


def _fitted(logits: np.ndarray, summary: np.ndarray, labels: np.ndarray, spread: np.ndarray) -> Head:
    """A logistic regression whose standardised weights have Gaussian priors of this `spread`."""
    mean, scale = summary.mean(axis=0), spread / (summary.std(axis=0) + 0.01)
    design = np.c_[logits - logits.mean(), np.ones(len(logits)), (summary - mean) * scale]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        margins, pull = design @ parameters, parameters * np.r_[1, 0, np.ones(len(mean))]
        return _loss(margins, labels) + pull @ pull / 2, (expit(margins) - labels) @ design + pull

    bounds = [(LEAST_SLOPE, None)] + [(None, None)] * (design.shape[1] - 1)
    slope, level, *weights = minimize(cost, np.eye(1, len(bounds))[0], jac=True, bounds=bounds, tol=1e-6).x
    unscaled = np.array(weights) * scale / slope
    bias = -float((summary[labels] @ unscaled).mean())
    return Head(unscaled, bias, slope, level - slope * (logits.mean() + mean @ unscaled + bias))


def fit_head(logits: np.ndarray, parts: list[np.ndarray], labels: np.ndarray, groups: np.ndarray) -> Head:
    """From a judge's logits (n,) and summary. Which of its parts count, and how freely, is cross-validated."""
    summary, widths = np.concatenate(parts, axis=1, dtype=float), [part.shape[1] for part in parts]
    spreads = [
        np.repeat(np.sqrt(freedom * np.array(used) / widths), widths)
        for used in ((1, 0), (0, 1), (1, 1))
        for freedom in FREEDOMS
    ]
    folds = [(seen, unseen) for seen, unseen in metrics.folds(labels, groups, INNER_FOLDS) if labels[seen].any()]

    def held_out(spread: np.ndarray) -> tuple[np.ndarray, float]:
        """Corrected logits, and their loss."""
        corrected, loss = logits.astype(float), 0.0
        for seen, unseen in folds:
            head = _fitted(logits[seen], summary[seen], labels[seen], spread)
            corrected[unseen] += summary[unseen] @ head.weights + head.bias
            loss += _loss(head.slope * corrected[unseen] + head.offset, labels[unseen])
        return corrected, loss

    spread = np.sqrt(softmax([-held_out(each)[1] for each in spreads]) @ np.square(spreads))
    shift = np.subtract(*(np.quantile(each[labels], 1 - RECALL) for each in (logits, held_out(spread)[0])))
    head = _fitted(logits, summary, labels, spread)
    return head._replace(bias=head.bias + float(shift), offset=head.offset - head.slope * shift)
