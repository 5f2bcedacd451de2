"""Classify digits with each naive Bayes model, and let the data weigh the three."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastml.naive_bayes import BayesOptimalClassifier, BernoulliNB, GaussianNB, MultinomialNB

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
hypotheses = [GaussianNB(var_smoothing=0.05), MultinomialNB(), BernoulliNB(binarize=8)]
vote = BayesOptimalClassifier(hypotheses, voting="hard").fit(X, y)

for model, posterior in zip(hypotheses, vote.posteriors_, strict=True):
    accuracy = model.fit(X, y).score(X_test, y_test)
    print(f"{type(model).__name__:15}accuracy {accuracy:.1%}, posterior {posterior:.2f}")
print(f"{'Their vote':15}accuracy {vote.score(X_test, y_test):.1%}")
