"""A GAN for tables, after Xu et al. (2019), "Modeling Tabular Data using Conditional GAN"."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from keras_attn import registry
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config
from keras_attn.data.batching.table_rows import TableBatches, condition_chances
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.preprocessing.table_modes import TableModes
from keras_attn.errors import InputError, check_positive, listed
from keras_attn.models.fit_arguments import Data, by_name
from keras_attn.models.gan.base import BaseGAN
from keras_attn.models.generative.sampler import ConditionalSampler
from keras_attn.models.generative.training import KEPT
from keras_attn.networks.tabular import table_discriminator, table_generator

BATCH_SIZE, EPOCHS, _LEAST_BATCHES = 128, 20, 500
LOSS, PENALTY, PENALTY_WEIGHT, LEARNING_RATE = "relativistic", "r1_r2", 0.5, 0.003
GENERATOR_SHARE = 1 / 6  # of the learning rate. With equal rates, the columns drift apart.
_ROWS_AT_ONCE = 4096
_LEAST_TRIES, _MOST_TRIES_FOR_EACH = 100_000, 1000


@registry.register("model", "tabular_gan")
class TabularGAN(BaseGAN):
    """Generates rows like those of a DataFrame, with its categories, dates, gaps and point masses.

    Make one with `from_frame`. It is a conditional GAN whose condition is the value of one column,
    and it trains as `CGAN` does.

    ```python
    import pandas as pd

    frame = pd.DataFrame({"plan": ["free", "pro"] * 50, "spend": np.arange(100.0)})
    gan = ka.TabularGAN.from_frame(frame, units=16)
    gan.fit(frame, epochs=1, steps_per_epoch=5, verbose=0)
    rows = gan.generate(20, {"plan": "pro"}, seed=0)
    assert rows.dtypes.equals(frame.dtypes) and (rows["plan"] == "pro").all()
    ```

    Args:
        generator: From `[latents, conditions]` to encoded rows.
        discriminator: From `[rows, conditions]` to logits.
        latent_dim: Width of a latent, with the noise by which the generator draws categories.
        table_encoder: The table's `TableEncoder`.
        modes: What `from_frame` measured in each column, as `get_config` saves it.
        packing: How many rows the discriminator sees at once.
        **kwargs: `discriminator_steps=`, `seed=`, `simultaneous=` and `average_decay=`, as for
            `GAN`.
    """

    _sampler: ConditionalSampler

    def __init__(
        self,
        generator: keras.Layer,
        discriminator: keras.Layer,
        latent_dim: int,
        *,
        table_encoder: TableEncoder,
        modes: Config,
        packing: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            generator, discriminator, latent_dim, table_encoder=table_encoder, **kwargs
        )
        check_positive(packing=packing)
        self.packing, self._table = packing, TableModes(table_encoder, **modes)
        self._sampler = ConditionalSampler(self._sampler, self._build_networks, None, None, False)
        self._sampler.build_for((), "int32")
        self.built = True

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        drop: Sequence[Any] = (),
        types: Mapping[Any, str] | None = None,
        *,
        units: int = 256,
        latent_dim: int = 64,
        packing: int = 1,
        average_decay: float = 0.995,
        **kwargs: Any,
    ) -> Self:
        """Measure a table's columns, and make networks for them.

        Args:
            frame: The training rows. Ids and free text are left out, with a warning.
            drop: Columns to leave out.
            types: The types of any columns for which `TableEncoder`'s guess would be wrong.
            units: Width of the networks' layers.
            latent_dim: Width of the generator's noise.
            packing: How many rows the discriminator sees at once.
            average_decay: The decay of the moving average of the generator's weights.
            **kwargs: `seed=`, `discriminator_steps=` and `simultaneous=`, as for `GAN`.

        Returns:
            An untrained model.

        Raises:
            InputError: If no column can be used, or a size is not positive.
        """
        check_positive(units=units, latent_dim=latent_dim, packing=packing)
        encoder = TableEncoder.from_frame(frame, drop, types, fill_missing=True)
        if unused := [
            f"{x!r} ({encoder.types[x]})" for x in encoder.types if x not in encoder.used_types
        ]:
            warnings.warn(f"These columns cannot be generated: {listed(unused)}.", stacklevel=2)
        table = TableModes.from_frame(frame, encoder)
        return cls(
            table_generator(table, latent_dim, units),
            table_discriminator(table, units, packing),
            latent_dim + sum(table.sizes),
            table_encoder=encoder,
            modes=table.get_config(),
            packing=packing,
            average_decay=average_decay,
            **kwargs,
        )

    def batches(
        self,
        frame: pd.DataFrame,
        batch_size: int = BATCH_SIZE,
        *,
        least_batches: int = _LEAST_BATCHES,
    ) -> keras.utils.PyDataset:
        """Make the batches that `fit` makes of a DataFrame, in which rare categories are commoner.

        Args:
            frame: The rows.
            batch_size: The rows in a batch.
            least_batches: The fewest batches in an epoch. A small table is repeated.

        Returns:
            A data set of `(conditions, encoded rows)`.

        Raises:
            InputError: If the frame is empty, or lacks a column.
        """
        return TableBatches(self._table, frame, batch_size, least_batches, self.seed)

    def compile(  # type: ignore[override]
        self,
        generator_optimizer: Any = None,
        discriminator_optimizer: Any = None,
        loss: Any = KEPT,
        penalty: Any = KEPT,
        **kwargs: Any,
    ) -> None:
        """Choose the objective and the optimizers, as for `GAN` but with defaults that suit tables.

        Args:
            generator_optimizer: By default Adam at 5e-4, with betas of 0 and 0.99.
            discriminator_optimizer: By default the same, at 3e-3.
            loss: By default `"relativistic"`.
            penalty: By default `"r1_r2"`, with a weight of 0.5.
            **kwargs: The further arguments of `GAN.compile`.
        """
        if not (self.compiled and loss is KEPT and penalty is KEPT):
            loss = LOSS if loss is KEPT else loss
            if penalty is KEPT:
                penalty = registry.get("gan_penalty", PENALTY, weight=PENALTY_WEIGHT)
        first, second = (
            keras.optimizers.Adam(share * LEARNING_RATE, 0.0, 0.99) if given is None else given
            for given, share in (
                (generator_optimizer, GENERATOR_SHARE),
                (discriminator_optimizer, 1),
            )
        )
        super().compile(first, second, loss, penalty, **kwargs)

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Train, as in Keras. It needs no `compile`.

        Args:
            x: A DataFrame, or the model's `batches`.
            y: Refused beside a DataFrame, since every column is learned alike.
            *args: Keras' further arguments. For a DataFrame the defaults are 20 epochs of at least
                500 batches of 128 rows.
            **kwargs: The same arguments, by name.

        Returns:
            The `History` of the logs.

        Raises:
            InputError: If the data do not suit the model, or it has no use for an argument.
        """
        options = by_name(keras.Model.fit, (x, y, *args), kwargs)
        if isinstance(x, pd.DataFrame) and y is None:
            if share := options.pop("validation_split", 0):
                if not 0 < (cut := int(len(x) * (1 - share))) < len(x):
                    raise InputError(f"`validation_split={share}` leaves no rows for one part.")
                x, options["validation_data"] = x[:cut], x[cut:]
            size = options.pop("batch_size", None) or BATCH_SIZE
            steps = options.pop("steps_per_epoch", None)
            batches = TableBatches(self._table, x, size, steps or _LEAST_BATCHES, self.seed)
            batches.length = steps or batches.length
            # A later `fit` goes on to new batches.
            batches.epoch = int(self.step.numpy()) // len(batches)
            options = {"epochs": EPOCHS, **options, "x": batches}
        if not self.compiled:
            self.compile()
        return super().fit(**options)

    def generate(
        self, n: int, conditions: Mapping[Any, Any] | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Generate rows. Every category keeps its real share, unless a condition fixes it.

        Args:
            n: How many rows.
            conditions: The value that every row must have in some columns, such as
                `{"plan": "pro"}`. Each is a category, a point mass, or `None` for a gap.
            seed: Fixes the rows.

        Returns:
            The rows, in the training table's names, units and dtypes.

        Raises:
            InputError: If training saw no such column or value, or the model hardly ever makes
                rows that meet all the conditions.
        """
        check_positive(n=n)
        table, generator = self._table, np.random.default_rng(integer_seed(seed))
        wanted = self._wanted_modes({} if conditions is None else conditions)
        chances = condition_chances(table.sizes, table.counts)
        if wanted:  # the generator is told the rarest, and rows that miss another are rejected
            chances = np.arange(len(chances)) == min(wanted.values(), key=table.counts.__getitem__)
        size = n if len(wanted) < 2 else _ROWS_AT_ONCE
        kept, found, tried = [], 0, 0
        while found < n:
            if tried >= max(_LEAST_TRIES, _MOST_TRIES_FOR_EACH * found):
                raise InputError(
                    f"Only {found} of {tried:,} generated rows met all of {conditions}. The "
                    "training table may have next to no such rows. Give fewer conditions."
                )
            count = min(size, 16 * _ROWS_AT_ONCE)
            given = generator.choice(len(chances), count, p=chances)
            rows = self._sampler.generate(
                self, given, int(generator.integers(2**31)), None, _ROWS_AT_ONCE
            )
            is_wanted = (table.modes_in(rows)[:, [*wanted]] == [*wanted.values()]).all(axis=1)
            kept.append(table.decode(rows[is_wanted][: n - found]))
            found, tried = found + len(kept[-1]), tried + count
        return pd.concat([x for x in kept if len(x)], ignore_index=True)

    def _wanted_modes(self, conditions: Mapping[Any, Any]) -> dict[int, int]:
        """Return the mode that each condition asks for, by the place of its column."""
        if not isinstance(conditions, Mapping | pd.Series):
            raise InputError(
                f"`conditions` must be a dict of columns and values. Received: {conditions!r}"
            )
        return dict(self._table.find_mode(name, value) for name, value in conditions.items())

    def _prepare_data(self, x: Any, y: Any, sample_weight: Any) -> Data:
        if isinstance(x, pd.DataFrame):
            if y is not None:
                raise InputError("A TabularGAN takes no `y`. Put the targets in the DataFrame.")
            x = self.batches(x, least_batches=1)
        return super()._prepare_data(x, y, sample_weight)

    def get_config(self) -> Config:
        return {**super().get_config(), "modes": self._table.get_config(), "packing": self.packing}
