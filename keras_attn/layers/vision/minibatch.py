"""The minibatch standard deviation of Karras et al. (2018), "Progressive Growing of GANs"."""

import keras
from keras import ops

from keras_attn._core.batch import all_rows
from keras_attn._core.types import Shape, Tensor


@keras.saving.register_keras_serializable("keras_attn")
class MinibatchStandardDeviation(keras.Layer):
    """Appends to (B, ..., channels) how much each channel varies from one sample to the next.

    A discriminator can then tell that generated samples are more alike than real ones. The paper
    averages the deviations over positions and channels. Here each channel keeps its own, so that
    variety in one feature cannot make up for a lack of it in another.
    """

    def call(self, inputs: Tensor) -> Tensor:
        variance = ops.var(all_rows(ops.cast(inputs, "float32")), axis=0)
        deviations = ops.sqrt(variance + 1e-8)  # the root's slope at 0 is infinite
        deviations = ops.mean(ops.reshape(deviations, (-1, inputs.shape[-1])), axis=0)
        appended = ops.broadcast_to(ops.cast(deviations, inputs.dtype), ops.shape(inputs))
        return ops.concatenate([inputs, appended], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 2 * input_shape[-1])
