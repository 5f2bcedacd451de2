"""A table of learned vectors."""

import math
from typing import Any

from fastml._core.checks import Check
from fastml._core.rules import integer
from fastml._kernels import nn_layers
from fastml._kernels.nn_stage import Stage
from fastml.nn import initializers, regularizers
from fastml.nn._engine.assembly import Mode, Shape
from fastml.nn._engine.weights import check_weight
from fastml.nn.layers._layer import Layer

_EXACT_IN_FLOAT32 = integer(1, 1 << 24)


class Embedding(Layer):
    """Replace each id with its row of a learned table, which adds an axis.

    Parameters
    ----------
    input_dim : int
        Ids are whole numbers from 0 to ``input_dim - 1``.
    output_dim : int
    embeddings_initializer : str or callable, default="uniform"
    embeddings_regularizer : L2, optional
    input_length : int, optional
        The ids in a sample, which lets a model that starts with this layer build itself at once.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Embedding(100, 8)([[3, 99, 0]]).shape
    (1, 3, 8)
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        *,
        input_length: int | None = None,
        **kwargs: Any,
    ) -> None:
        self._check(_EXACT_IN_FLOAT32, input_dim=input_dim)
        self._check(integer(1), output_dim=output_dim)
        self.input_dim, self.output_dim = int(input_dim), int(output_dim)
        self.embeddings_initializer = initializers.get(embeddings_initializer)
        self.embeddings_regularizer = regularizers.get(embeddings_regularizer)
        super().__init__(**{"input_shape": input_length, **kwargs})

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.embeddings = self.add_weight(
            (self.input_dim, self.output_dim),
            self.embeddings_initializer,
            regularizer=self.embeddings_regularizer,
            name="embeddings",
        )

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return *input_shape, self.output_dim

    def _stages(self, shape: Shape, mode: Mode) -> list[Stage]:
        table, length = mode.parameter(self.embeddings), math.prod(shape)
        return [nn_layers.Embedding(table, length, self.input_dim, self.output_dim, self.name)]

    def _check_weights(self, check: Check) -> None:
        check_weight(check, self.embeddings, (self.input_dim, self.output_dim))
