"""From numbers to the batches that `fit` takes."""
