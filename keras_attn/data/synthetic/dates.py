"""A generated translation task that needs no download."""

import datetime
import random

from keras_attn.data.readers.parallel import Pairs

_FORMS = (
    "{day} {month} {year}",
    "{month} {day}, {year}",
    "{day} {month:.3} {year}",
    "{month:.3} {day} {year}",
    "{day:02}.{number:02}.{year}",
)
_MONTHS = "January February March April May June July August September October November December"


def generate_dates(count: int, seed: int = 0) -> Pairs:
    """Generate distinct dates to translate, such as `May 3, 1979` into `1979-05-03`.

    Args:
        count: The number of dates. They are drawn from the years 1900 to 2099.
        seed: The seed for every random draw.

    Returns:
        The list of dates as people write them, and the list of their ISO forms.
    """
    generator = random.Random(seed)
    days = range(datetime.date(1900, 1, 1).toordinal(), datetime.date(2100, 1, 1).toordinal())
    dates = [datetime.date.fromordinal(day) for day in generator.sample(days, count)]
    written = [
        generator.choice(_FORMS).format(
            day=date.day, month=_MONTHS.split()[date.month - 1], number=date.month, year=date.year
        )
        for date in dates
    ]
    return written, [date.isoformat() for date in dates]
