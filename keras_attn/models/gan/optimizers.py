"""Two optimizers, in the one place that Keras has for an optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_attn._core.types import Tensor, Variables
from keras_attn.errors import InputError


class OptimizerPair(keras.optimizers.Optimizer):
    """Shows both networks' optimizers to `fit` and its callbacks. It applies nothing itself.

    Its learning rate is the generator's. Setting it sets the discriminator's too, in proportion.

    Args:
        generator: An optimizer.
        discriminator: Another.
        groups: Return the variables of each, once the networks are built.
    """

    def __init__(
        self,
        generator: keras.Optimizer,
        discriminator: keras.Optimizer,
        groups: Callable[[], Sequence[Variables]],
    ) -> None:
        super().__init__(learning_rate=0.0, name="optimizer_pair")
        self.generator, self.discriminator, self._groups = generator, discriminator, groups
        rates = [float(ops.convert_to_numpy(o.learning_rate)) for o in self.both]
        self._ratio = rates[1] / rates[0] if rates[0] else 1.0

    @property
    def both(self) -> tuple[keras.Optimizer, keras.Optimizer]:
        # Under the name `optimizers`, Keras' callbacks would give both the same learning rate.
        return self.generator, self.discriminator

    def build(self, variables: Any = None) -> None:
        for optimizer, group in zip(self.both, self._groups(), strict=True):
            if not optimizer.built:
                optimizer.build(group)
        self.built = True

    @property
    def variables(self) -> list[keras.Variable]:
        return self.generator.variables + self.discriminator.variables

    @property
    def iterations(self) -> Tensor:
        return self.discriminator.iterations

    @property
    def learning_rate(self) -> Tensor:
        return self.generator.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        before = [float(ops.convert_to_numpy(o.learning_rate)) for o in self.both]
        if before[0]:  # a rate of 0, as at the start of a warm-up, shows no proportion
            self._ratio = before[1] / before[0]
        self.generator.learning_rate, self.discriminator.learning_rate = rate, rate * self._ratio

    def finalize_variable_values(self, var_list: Any) -> None:
        for optimizer, group in zip(self.both, self._groups(), strict=True):
            optimizer.finalize_variable_values(group)

    # Keras finds the two as attributes, and each saves its own variables.

    def save_own_variables(self, store: Any) -> None:
        pass

    def load_own_variables(self, store: Any) -> None:
        pass


def get_optimizers(generator: Any, discriminator: Any, scale_loss: bool) -> list[keras.Optimizer]:
    """Return an optimizer for each name, instance or `None`, which is DCGAN's Adam."""
    found = [
        keras.optimizers.Adam(2e-4, beta_1=0.5) if given is None else keras.optimizers.get(given)
        for given in (generator, discriminator)
    ]
    if found[0] is found[1]:
        raise InputError("The generator and the discriminator each need an optimizer of their own.")
    scaled = keras.optimizers.LossScaleOptimizer
    return [scaled(one) if scale_loss and not isinstance(one, scaled) else one for one in found]
