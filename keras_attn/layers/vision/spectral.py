"""Miyato et al. (2018), "Spectral Normalization for Generative Adversarial Networks"."""

import keras
from keras import ops

from keras_attn._core.types import Shape, Tensor
from keras_attn._core.vectors import unit_length


@keras.saving.register_keras_serializable("keras_attn")
class SpectralConv2D(keras.layers.Conv2D):
    """A `Conv2D` whose kernel is divided by its largest singular value.

    Keras' `SpectralNormalization` overwrites the kernel in each call. Its gradient is then not the
    paper's, and on PyTorch a step could not call the layer twice.
    """

    # Those of `Conv2D` know only the kernel and the bias.
    save_own_variables = keras.Layer.save_own_variables
    load_own_variables = keras.Layer.load_own_variables

    def build(self, input_shape: Shape) -> None:
        self.direction = self.add_weight(
            (self.filters, 1), "random_normal", trainable=False, autocast=False, name="direction"
        )
        super().build(input_shape)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        matrix = ops.reshape(ops.cast(self.kernel, "float32"), (-1, self.filters))
        fixed = ops.stop_gradient(matrix)
        left = unit_length(ops.matmul(fixed, self.direction), axis=0)  # one step of power iteration
        right = unit_length(ops.matmul(ops.transpose(fixed), left), axis=0)
        if training:
            self.direction.assign(right)
        largest = ops.sum(left * ops.matmul(matrix, right))
        outputs = self.convolution_op(inputs, self.kernel) / ops.cast(largest, inputs.dtype)
        return self.activation(outputs + self.bias if self.use_bias else outputs)
