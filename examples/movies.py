"""Recommend films, and find similar ones, by title.

    python examples/movies.py FOLDER [USER] [PART OF A TITLE]

FOLDER is a MovieLens data set from GroupLens, with ratings.csv and movies.csv. Parquet files whose
names end in ratings.parquet and movies.parquet do as well.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from fastml.recommend import CollaborativeFilter, TwoTower

PAIRS = ["userId", "movieId"]
# Films with fewer ratings than this are fitted, but too little is known of them to show.
FEWEST_RATINGS = 20


def read(folder, name):
    for pattern, reader in (f"{name}.csv", pd.read_csv), (f"*{name}.parquet", pd.read_parquet):
        if path := next(Path(folder).glob(pattern), None):
            return reader(path)
    sys.exit(f"There is no {name}.csv in {folder}. Pass the folder of a MovieLens data set.")


def genre_tastes(ratings, genres):
    """How far above the overall mean each user rates each genre, shrunk where ratings are few."""
    rated = genres.loc[ratings["movieId"]].set_index(ratings["userId"])
    excess = (ratings["rating"] - ratings["rating"].mean()).to_numpy()
    return rated.mul(excess, axis=0).groupby(level=0).sum() / (rated.groupby(level=0).sum() + 5)


def errors_on_new_films(ratings, movies):
    """The RMSE of the global mean, and of TwoTower, on a fifth of the films that neither saw."""
    genres = movies["genres"].str.get_dummies("|").astype(np.float32)
    is_new = ratings["movieId"].isin(movies.sample(frac=0.2, random_state=0).index)
    old, new = ratings[~is_new], ratings[is_new]
    new = new[new["userId"].isin(old["userId"])]
    model = TwoTower(random_state=0).fit(
        old[PAIRS], old["rating"], user_features=genre_tastes(old, genres), item_features=genres
    )
    guesses = old["rating"].mean(), model.predict(new[PAIRS])
    return [np.sqrt(np.mean((new["rating"] - guess) ** 2)) for guess in guesses]


def show(heading, titles, values):
    print(f"\n{heading}")
    for title, value in zip(titles, values, strict=True):
        print(f"  {value:5.2f}  {title}")


def main(folder, user=1, title="Toy Story"):
    ratings, movies = read(folder, "ratings"), read(folder, "movies").set_index("movieId")
    titles, counts = movies["title"], ratings["movieId"].value_counts()
    matches = counts.index[titles[counts.index].str.contains(title, case=False, regex=False)]
    if matches.empty:
        sys.exit(f"No rated film has {title!r} in its title.")
    model = CollaborativeFilter(random_state=0).fit(ratings[PAIRS], ratings["rating"])

    familiar = counts.index[counts >= FEWEST_RATINGS]
    films, stars = model.recommend(int(user), allow=familiar)
    show(f"For user {user}, with predicted stars:", titles[films], stars)
    films, distances = model.similar_items(matches[0], metric="cosine", allow=familiar)
    show(f"Like {titles[matches[0]]}, with distances:", titles[films], distances)
    errors = errors_on_new_films(ratings, movies)
    show("RMSE on films held out entirely:", ["the global mean", "TwoTower on genres"], errors)


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 4 else sys.exit(__doc__)
