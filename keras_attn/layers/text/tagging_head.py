"""The output layer of a tagger or a classifier."""

from keras import ops

from keras_attn import backend
from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Tensor
from keras_attn.layers.dense import Dense
from keras_attn.metrics.perplexity import token_losses


@stored_as("Dense")
class SoftmaxHead(Dense):
    """Labels each position on its own. A head that labels jointly has the same three methods."""

    def log_probabilities(self, states: Tensor) -> Tensor:
        """Turn (..., D) states into (..., labels) log-probabilities."""
        return ops.log_softmax(self(states))

    def loss(self, log_probabilities: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        """Return each position's cross-entropy. The caller leaves out the masked positions."""
        return token_losses(labels, log_probabilities, real=mask)[0]

    def decode(self, log_probabilities: Tensor, mask: Tensor) -> Tensor:
        """Return the most likely label of each position, and -1 where `mask` is false."""
        return ops.where(mask, backend.argmax(log_probabilities), -1)
