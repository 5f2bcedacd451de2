"""Classify short texts from tf-idf, and pickle the model."""

import pickle

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

rng = np.random.default_rng(0)
words = np.array([f"word{i}" for i in range(400)])
tastes = {topic: rng.dirichlet(np.ones(400)) for topic in ("law", "sport", "travel")}
topics = rng.choice(list(tastes), 1200).tolist()
texts = [" ".join(rng.choice(words, 15, p=tastes[topic])) for topic in topics]
train, test, y_train, y_test = train_test_split(texts, topics, random_state=0)

results = {}
for model in MultinomialNB(alpha=0.1), LinearSVC(), SGDClassifier(alpha=1e-3, random_state=0):
    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True), model).fit(train, y_train)
    predicted = pickle.loads(pickle.dumps(pipeline)).predict(test)
    results[type(model).__name__] = f1_score(y_test, predicted, average="macro")
