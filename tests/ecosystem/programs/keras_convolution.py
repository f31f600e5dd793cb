"""Keras-MXNet trains a convolutional network and an LSTM, and loads what it has saved."""

import keras
import numpy as np
from keras import layers

assert keras.backend.backend() == "mxnet"
pictures = np.random.RandomState(0).randn(256, 8, 8, 1).astype("float32")
labels = keras.utils.to_categorical(pictures.mean((1, 2, 3)) > 0)
model = keras.models.Sequential()
model.add(layers.Conv2D(4, 3, activation="relu", input_shape=(8, 8, 1)))
for layer in (layers.BatchNormalization(), layers.MaxPooling2D(), layers.Flatten()):
    model.add(layer)
model.add(layers.Dense(2, activation="softmax"))
model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
losses = model.fit(pictures, labels, epochs=8, validation_split=0.2, verbose=0).history["loss"]
assert losses[-1] < 0.9 * losses[0]
model.save("model.h5")
loaded = keras.models.load_model("model.h5")
np.testing.assert_allclose(loaded.predict(pictures), model.predict(pictures), atol=1e-6)
model.save_weights("weights.h5")
loaded.load_weights("weights.h5")

words = keras.preprocessing.sequence.pad_sequences([[1, 2], [3], [4, 5, 6]] * 8)
model = keras.models.Sequential([layers.Embedding(8, 4, input_length=3)])
model.add(layers.LSTM(4, unroll=True))
model.add(layers.Dense(1, activation="sigmoid"))
model.compile("rmsprop", "binary_crossentropy")
losses = model.fit(words, np.array([0, 1, 0] * 8), epochs=5, verbose=0).history["loss"]
assert losses[-1] < losses[0]
