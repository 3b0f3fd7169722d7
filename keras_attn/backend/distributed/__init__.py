"""Several devices, through each backend's own engine.

Every process reads every batch whole, and each device takes its rows of it inside the step. So no
data set needs sharding, and a batch may have any number of rows.

Each backend's module gives the same names:

- `scope()`: joins the processes that the environment names. Models built in it use every device.
- `cluster()`: the `Cluster` of the scope that is open, whoever opened it.
- `adopt(model)`: makes a Keras model that was made in such a scope split its batches.
- `gather(number)`: the 31-bit integer that each process gave, in order.
- `compile_divided(function, layer)`: as `compile_inference`, with each device taking its rows of
  the first argument. The function must join its results through `part()`.

Where a formula looks across the rows of a batch, it asks `part()`.
"""

from importlib import import_module

import keras

from keras_attn.backend.distributed.whole import part as part

_module = import_module(f"{__name__}._{keras.backend.backend()}")

scope = _module.scope
cluster = _module.cluster
adopt = _module.adopt
gather = _module.gather
compile_divided = _module.compile_divided
