"""Find the kinds of wine without their labels: compress, count the clusters, compare methods."""

from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from fastml.cluster import AgglomerativeClustering, KMeans, select_k
from fastml.decomposition import PCA
from fastml.mixture import GaussianMixture
from fastml.preprocessing import StandardScaler

X, cultivar = load_wine(return_X_y=True)
compress = make_pipeline(StandardScaler(), PCA(2))
Z = compress.fit_transform(X)
print(f"Two axes keep {compress[-1].explained_variance_ratio_.sum():.0%} of the variance")

k = select_k(Z, range(2, 9), method="silhouette", random_state=0).k
print(f"The silhouette suggests {k} clusters. Their agreement with the cultivars:")
for model in (
    KMeans(k, n_init=10, random_state=0),
    GaussianMixture(k, n_init=5, random_state=0),
    AgglomerativeClustering(k),
):
    print(f"  {type(model).__name__:25}{adjusted_rand_score(cultivar, model.fit_predict(Z)):.2f}")
