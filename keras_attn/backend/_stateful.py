"""The steps of `fit` on the backends whose variables can simply be assigned to."""


def train_step(self: keras.Model, data: Nest) -> Nest:
    return self.stateful_step(data, True)


def test_step(self: keras.Model, data: Nest) -> Nest:
    return self.stateful_step(data, False)
