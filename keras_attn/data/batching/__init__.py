"""From numbers to the batches that `fit` takes."""

from keras_attn.data.batching.tokens import CaptionBatches as CaptionBatches
from keras_attn.data.batching.tokens import PairBatches as PairBatches
from keras_attn.data.batching.tokens import TextBatches as TextBatches
from keras_attn.data.batching.tokens import pad as pad
