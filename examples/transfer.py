"""Learn features on five classes of Fashion-MNIST, and reuse them for 100 images of the other five.

Pass the path of a .npz file with the arrays X_train, y_train, X_test and y_test.
"""

import sys

import numpy as np

from fastml import nn

# T-shirt, trouser, pullover, dress and coat; then sandal, shirt, sneaker, bag and ankle boot.
KNOWN, NEW = range(5), range(5, 10)


def load(path, part, classes):
    with np.load(path) as data:
        X, y = data[f"X_{part}"], data[f"y_{part}"]
    kept = np.isin(y, classes)
    return X[kept].reshape(-1, 28, 28, 1) / np.float32(255), np.searchsorted(classes, y[kept])


def new_features():
    return nn.Sequential(
        [
            nn.Conv2D(32, 3, activation="relu"),
            nn.MaxPool2D(),
            nn.Conv2D(64, 3, activation="relu"),
            nn.MaxPool2D(),
            nn.Flatten(),
        ]
    )


def train(features, X, y, epochs):
    net = nn.Sequential([features, nn.Dropout(0.5), nn.Dense(5, activation="softmax")])
    net.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    net.fit(X, y, epochs=epochs, verbose=0)
    return net


def compare(path, draws=5):
    """A row of test accuracies for each draw of 100 images: from scratch, and with transfer."""
    nn.utils.set_random_seed(0)
    learned = new_features()
    train(learned, *load(path, "train", KNOWN), epochs=3)
    learned.trainable = False
    (X, y), test = load(path, "train", NEW), load(path, "test", NEW)
    scores = []
    for rows in np.random.default_rng(0).choice(len(y), (draws, 100), replace=False):
        nets = [train(features, X[rows], y[rows], 100) for features in (new_features(), learned)]
        scores.append([net.evaluate(*test, verbose=0)[1] for net in nets])
    return np.array(scores)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    scores = compare(sys.argv[1])
    print("        From scratch  Learned features")
    for name, (scratch, transfer) in [*enumerate(scores, 1), ("Mean", scores.mean(axis=0))]:
        print(f"{name!s:8}{scratch:12.1%}{transfer:18.1%}")
