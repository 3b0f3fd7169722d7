"""Print TensorFlow Addons' inputs, weights and outputs. It runs in an environment with Keras 2."""

import json

import numpy as np
import tensorflow as tf
from tensorflow_addons import seq2seq

tf.keras.utils.set_random_seed(0)
inputs, memory, lengths = tf.random.normal((2, 3, 4)), tf.random.normal((2, 5, 6)), [5, 3]
luong = seq2seq.LuongAttention(4, memory, lengths)
bahdanau = seq2seq.BahdanauAttention(4, memory, lengths)
found = {"inputs": inputs, "memory": memory, "lengths": lengths}
for name, mechanism in {"luong": luong, "bahdanau": bahdanau}.items():
    found[name] = mechanism([inputs[:, 0], tf.zeros((2, 5))])[0]
    found[f"{name}_memory"] = mechanism.memory_layer.kernel
found |= {"bahdanau_query": bahdanau.query_layer.kernel, "v": bahdanau.attention_v}

cell, combine = tf.keras.layers.LSTMCell(4), tf.keras.layers.Dense(4, "tanh", use_bias=False)
wrapper = seq2seq.AttentionWrapper(cell, luong, attention_layer=combine)
start = wrapper.get_initial_state(batch_size=2, dtype=tf.float32)
decoder = seq2seq.BasicDecoder(wrapper, seq2seq.TrainingSampler())
found["decoded"] = decoder(inputs, initial_state=start)[0].rnn_output
found |= dict(zip(("kernel", "recurrent", "bias"), cell.get_weights(), strict=True))
found["combine"] = combine.kernel
print(json.dumps({name: np.array(tf.convert_to_tensor(x)).tolist() for name, x in found.items()}))
