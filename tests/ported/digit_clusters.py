"""Compress, cluster in three ways, and compare with the true classes."""

from sklearn import metrics
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import MinMaxScaler

X, y = load_digits(n_class=5, return_X_y=True)
pca = PCA(n_components=0.9)
Z = pca.fit_transform(MinMaxScaler().fit_transform(X))

kmeans = KMeans(n_clusters=5, n_init=20, random_state=42).fit(Z)
mixture = GaussianMixture(5, covariance_type="tied", means_init=kmeans.cluster_centers_)
results = {
    "axes": pca.n_components_,
    "silhouette": metrics.silhouette_score(Z, kmeans.labels_),
    "k-means": metrics.adjusted_rand_score(y, kmeans.labels_),
    "ward": metrics.adjusted_rand_score(y, AgglomerativeClustering(5).fit_predict(Z)),
    "mixture": metrics.adjusted_rand_score(y, mixture.fit_predict(Z)),
}
