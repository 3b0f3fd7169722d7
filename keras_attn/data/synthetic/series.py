"""A generated time series, with seasons, a cause that is known ahead, and one that leads."""

import numpy as np
import pandas as pd

from keras_attn.errors import check_positive

_LEAD = 14


def generate_sales(days: int = 1500, seed: int = 0) -> pd.DataFrame:
    """Generate a shop's daily sales.

    They follow the week and the year, rise on the days of a `promotion`, and follow the `searches`
    of 14 days before. `rain` has no effect.

    Args:
        days: The number of rows.
        seed: Fixes the series.

    Returns:
        The columns `date`, `sales`, `promotion`, `searches` and `rain`.

    Raises:
        InputError: If `days` is not positive.
    """
    from scipy.signal import lfilter  # which is slow to import

    check_positive(days=days)
    random, day = np.random.default_rng(seed), np.arange(days)
    searches = lfilter([0.95], [1, -0.3], random.normal(size=days + _LEAD))
    promotion = random.random(days) < 0.12
    usual = 200 + np.take([-15, -20, -10, 0, 20, 45, -20], day % 7) + 25 * np.sin(day / 58.13)
    sales = usual + 50 * promotion + 18 * searches[:days] + random.normal(0, 6, days)
    return pd.DataFrame(
        {
            "date": pd.date_range("2022-01-03", periods=days),
            "sales": sales.round(),
            "promotion": promotion,
            "searches": (1000 + 150 * searches[_LEAD:]).round(),
            "rain": random.exponential(2, days).round(1),
        }
    )
