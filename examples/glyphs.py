"""Train a character reader on glyphs rendered from fonts, with no labelling.

One clean image of each character in each font is all there is to learn from. Augmentation makes
the rest. The test is on typefaces that training never saw, set askew and speckled by other code.
It needs Matplotlib, for its fonts, and Pillow.
"""

import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastml import nn

CHARACTERS, SIDE = string.digits + string.ascii_uppercase, 28
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
SEEN = "DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "DejaVuSerif-Bold"
UNSEEN = "STIXGeneral", "STIXGeneralBol", "cmr10", "cmss10", "cmtt10"


def render(character, font):
    """A white glyph in the middle of a black square, at four times the final size."""
    image, middle = Image.new("F", (4 * SIDE, 4 * SIDE)), 2 * SIDE
    left, top, right, bottom = font.getbbox(character)
    corner = middle - (left + right) / 2, middle - (top + bottom) / 2
    ImageDraw.Draw(image).text(corner, character, fill=1.0, font=font)
    return image


def glyphs(names, copies=1, distort=lambda image: image):
    fonts = [ImageFont.truetype(FONTS / f"{name}.ttf", 3 * SIDE) for name in names]
    images = [render(character, font) for font in fonts for character in CHARACTERS] * copies
    X = np.stack([distort(image).reduce(4) for image in images])[..., None]
    return X, np.arange(len(X)) % len(CHARACTERS)


def badly_scanned(names):
    rng = np.random.default_rng(0)

    def distort(image):
        return image.rotate(rng.uniform(-12, 12), translate=tuple(rng.uniform(-8, 8, 2)))

    X, y = glyphs(names, 5, distort)
    return X + rng.normal(0, 0.1, X.shape), y


def augmentation():
    return nn.Sequential(
        [
            nn.RandomShear(0.2, fill_mode="constant"),
            nn.RandomRotation(0.04, fill_mode="constant"),
            nn.RandomZoom(0.25, 0.25, fill_mode="constant"),
            nn.RandomTranslation(0.1, 0.1, fill_mode="constant"),
            nn.RandomGaussianBlur(value_range=(0, 1)),
            nn.RandomContrast(0.4, value_range=(0, 1)),
            nn.GaussianNoise(0.1),
        ]
    )


def train(X, y, epochs, *first):
    net = nn.Sequential(first)
    for filters in 16, 32:
        net.add(nn.Conv2D(filters, 3, activation="relu"))
        net.add(nn.MaxPool2D())
    net.add(nn.Flatten())
    net.add(nn.Dense(128, activation="relu"))
    net.add(nn.Dense(len(CHARACTERS), activation="softmax"))
    net.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    net.fit(X, y, epochs=epochs, verbose=0)
    return net


def compare():
    """Each way of training, with its test accuracy. They take about the same number of steps."""
    nn.utils.set_random_seed(0)
    (X, y), test = glyphs(SEEN), badly_scanned(UNSEEN)
    synthetic = augmentation()(X.repeat(50, axis=0), training=True), y.repeat(50)
    readers = {
        "Clean glyphs alone": train(X, y, 200),
        "50 variants of each, made beforehand": train(*synthetic, 4),
        "New variants in every batch": train(X, y, 200, augmentation()),
    }
    return {name: net.evaluate(*test, verbose=0)[1] for name, net in readers.items()}


if __name__ == "__main__":
    for name, accuracy in compare().items():
        print(f"{name:38}{accuracy:.1%}")
