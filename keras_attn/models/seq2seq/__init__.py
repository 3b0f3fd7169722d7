"""The encoder-decoder models: `Seq2Seq` and `Captioner`."""

from keras_attn.models.seq2seq.seq2seq import Seq2Seq as Seq2Seq
