"""A small convolutional network, with dropout and early stopping."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorflow import keras
from tensorflow.keras import layers

keras.utils.set_random_seed(0)
digits = load_digits()
images = np.expand_dims(digits.images.astype("float32") / 16, -1)
labels = keras.utils.to_categorical(digits.target, 10)
x_train, x_test, y_train, y_test = train_test_split(images, labels, random_state=0)

model = keras.Sequential(
    [
        keras.Input(shape=(8, 8, 1)),
        layers.Conv2D(32, kernel_size=(3, 3), padding="same", activation="relu"),
        layers.MaxPooling2D(pool_size=(2, 2)),
        layers.Flatten(),
        layers.Dropout(0.25),
        layers.Dense(64, activation="relu", kernel_regularizer=keras.regularizers.l2(1e-4)),
        layers.Dense(10, activation="softmax"),
    ]
)
model.summary()
model.compile(
    optimizer=keras.optimizers.Adam(learning_rate=3e-3),
    loss="categorical_crossentropy",
    metrics=["accuracy"],
)
stop = keras.callbacks.EarlyStopping(monitor="val_loss", patience=3, restore_best_weights=True)
history = model.fit(x_train, y_train, epochs=20, validation_split=0.1, callbacks=[stop])
loss, accuracy = model.evaluate(x_test, y_test, verbose=0)
results = {
    "accuracy": accuracy,
    "predicted": np.mean(model.predict(x_test).argmax(axis=1) == y_test.argmax(axis=1)),
    "validation": max(history.history["val_accuracy"]),
}
