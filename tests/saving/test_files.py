"""The file itself: what it can hold, what it refuses, and what happens when it is damaged."""

import datetime
import decimal
import functools
import os
import pickle
import sys
import zoneinfo

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.preprocessing
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import Pipeline, make_pipeline
from specimens import (
    CLASSES,
    CUSTOM_OBJECTS,
    FRAME,
    VALUES,
    Gated,
    X,
    make,
    plain_values,
    products,
    widest_gap,
)

import fastml
from fastml import nn
from fastml._core.state import STATE_VERSION
from fastml._saving import container
from fastml.cluster import AgglomerativeClustering, KMeans
from fastml.linear_model import Ridge
from fastml.neighbors import KNeighborsRegressor
from fastml.preprocessing import OneHotEncoder
from fastml.recommend import CollaborativeFilter
from fastml.svm import SVR
from fastml.tree import DecisionTreeClassifier


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastml"


def reloaded(model, path, **custom_objects):
    fastml.save(model, path)
    return fastml.load(path, custom_objects)


def forge(path, objects, model=None, arrays=()):
    document = {"custom_objects": [], "objects": objects, "model": model}
    path.write_bytes(b"".join(container.contents(document, list(arrays))))


_DTYPES = st.sampled_from(["?", "i1", ">i4", "u8", "f2", ">f8", "c8", "U3", "S2", "M8[D]", "m8[s]"])
_SHAPES = hnp.array_shapes(min_dims=0, min_side=0)


@given(_DTYPES.flatmap(lambda dtype: hnp.arrays(dtype, _SHAPES)), st.sampled_from("CF"))
@settings(derandomize=True, max_examples=30, deadline=None)
def test_an_array_keeps_its_values_dtype_and_order(tmp_path_factory, array, order):
    path, array = tmp_path_factory.getbasetemp() / "array", np.asarray(array, order=order)
    found, strided = reloaded([array, array[..., ::-2] if array.ndim else array], path)
    assert_array_equal(found, array.astype(array.dtype.newbyteorder("=")), strict=True)
    assert found.flags[order]
    assert_array_equal(strided, array[..., ::-2] if array.ndim else array)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 10**30, -0.0, np.nan, -np.inf, "\ud800é", b"\0", (1, [2]), {3}],
        {1: "a", (2, 3): np.float32(0.1), "float": "nan", None: np.datetime64("2020-01-02")},
        [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), decimal.Decimal("1.10")],
        [np.float32, int, np.dtype("U3"), np.dtype(object), slice("a", None, 2), pd.NA],
        np.array([["a", None], [(1, 2), 0.5]], object),
        np.array(["a", "bc"], "T"),
        [GroupKFold(3), KFold(3), ShuffleSplit(3, test_size=0.5), TimeSeriesSplit(gap=1)],
        [LeaveOneOut(), PredefinedSplit([0, 1]), np.floating, np.abs, nn.activations.relu],
        # The second 02:30 of that night.
        datetime.datetime(2020, 10, 25, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"), fold=1),
        *plain_values(),
    ],
)
def test_labels_and_containers_keep_their_types(value, path):
    assert repr(reloaded(value, path)) == repr(value)


_DAYS = pd.Series(pd.date_range("2020-01-01", periods=3)[CLASSES])


@pytest.mark.parametrize(
    "labels",
    [
        _DAYS.dt.tz_localize("Asia/Tokyo"),
        _DAYS.dt.to_period("D"),
        pd.Series(pd.cut(VALUES, 3)),
        pd.Series([(int(each), "a") for each in CLASSES]),
    ],
    ids=["times", "periods", "bins", "tuples"],
)
def test_labels_of_pandas_serve_as_classes_categories_and_ids(labels, path):
    frame = labels.astype("category").to_frame()
    pairs = labels.to_frame("user").assign(item=FRAME["wood"])
    tree = DecisionTreeClassifier().fit(frame, labels)
    assert reloaded(tree, path).predict(frame).tolist() == labels.tolist()
    model = CollaborativeFilter(2, 1.0, 2).fit(pairs, VALUES)
    assert_array_equal(reloaded(model, path).predict(pairs), model.predict(pairs))


def test_parameters_and_examples_may_come_from_a_frame(path):
    wood, rows = FRAME[["wood"]].astype(str), pd.DataFrame(X, columns=list("abc"))
    encoder = OneHotEncoder(categories=[wood["wood"].unique()], sparse_output=False)
    assert_array_equal(reloaded(encoder, path).fit_transform(wood), encoder.fit_transform(wood))
    model = SVR(kernel=products).fit(rows, VALUES)
    assert_array_equal(reloaded(model, path, products=products).predict(rows), model.predict(rows))


def test_a_parameter_newer_than_a_file_or_a_pickle_takes_its_default(path):
    for model in Ridge(2).fit(X, VALUES), Mine(2):
        del model.positive
        assert pickle.loads(pickle.dumps(model)).get_params() == Ridge(2).get_params()
    del (model := Ridge(2).fit(X, VALUES)).positive
    assert reloaded(model, path).fit(X, VALUES).positive is False


def test_a_parameter_newer_than_this_release_is_refused_unless_at_its_default(path):
    fastml.save(Ridge(2, tol=1e-4).fit(X, VALUES), path)
    document, arrays, _ = container.read(path)
    (entry,) = document["objects"]
    assert entry["chosen"] == ["alpha"]
    entry["state"]["clip"] = True
    forge(path, [entry], document["model"], arrays)
    assert fastml.load(path).alpha == 2
    entry["chosen"].append("clip")
    forge(path, [entry], document["model"], arrays)
    with pytest.raises(ValueError, match=r"sets clip, which this fastml lacks\. Try upgrading"):
        fastml.load(path)


def test_a_variable_learns_after_a_read_only_load(path):
    joblib.dump(make("Sequential-own"), path)
    net = joblib.load(path, mmap_mode="r")
    before = net.layers[0].shift.value.copy()
    net.fit(X, VALUES, verbose=0)
    assert net.layers[0].shift.value != before


def test_an_unfitted_model_keeps_its_parameters_and_its_output(path):
    model = KMeans(3, random_state=np.random.RandomState(1)).set_output(transform="polars")
    found = reloaded(model, path).fit_transform(X)
    assert isinstance(found, pl.DataFrame)
    assert found.equals(model.fit_transform(X))


class Mine(Ridge):
    pass


def _holding_itself():
    layer = Gated(1)
    layer.parents = [layer]
    return layer


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Mine(), r"test_files\.Mine at model: of your own subclasses"),
        (KMeans(init=object()), r"builtins\.object at model\.init:"),
        (KMeans(init=functools.partial(print)), r"functools\.partial at model\.init:"),
        (KMeans(init=Ridge().fit), "only plain functions"),
        (KMeans(init=np.ma.array([1.0])), "MaskedArray"),
        (
            make_pipeline(sklearn.preprocessing.StandardScaler(), Ridge()),
            r"\['steps'\]\[0\]\[1\]: it is scikit-learn's, and not fastml.preprocessing.Standard",
        ),
        (nn.Sequential([nn.Lambda(lambda x: x), nn.Lambda(lambda x: -x)]), "also named '<lambda>'"),
        (_holding_itself(), "holds itself"),
        (GridSearchCV(Ridge(), {}, cv=2).fit(X, VALUES), "only best_estimator_"),
    ],
    ids=range(9),
)
def test_any_other_object_is_refused_by_name_and_place(model, message, path):
    with pytest.raises(TypeError, match=message):
        fastml.save(model, path)
    assert not list(path.parent.iterdir())


def test_a_model_that_would_not_load_is_not_saved(path):
    model = KMeans(2).fit(X)
    model.cluster_centers_ = model.cluster_centers_[:, 1:]
    with pytest.raises(ValueError, match=r"not saved.*cluster_centers_ has shape \(2, 2\)"):
        fastml.save(model, path)


def test_attributes_assigned_by_a_user_are_saved(path):
    model = Ridge()
    model.coef_, model.intercept_, model.note = [1, 2, 3], 4, "by hand"
    for copy in reloaded(model, path), pickle.loads(pickle.dumps(model)):
        assert (copy.predict([[1, 1, 1]]), copy.note) == (10, "by hand")


def test_a_users_function_or_layer_is_asked_for_by_name(path):
    model = KNeighborsRegressor(metric=widest_gap).fit(X, VALUES)
    assert reloaded(model, path, widest_gap=widest_gap).metric is widest_gap
    with pytest.raises(ValueError, match=r"custom_objects=\{'widest_gap': \.\.\.\}"):
        fastml.load(path)
    make("Sequential-own").save(path)
    with pytest.raises(ValueError, match=r"\{'Gated': \.\.\., 'fourth_power': \.\.\., 'halved'"):
        nn.models.load_model(path)
    with pytest.raises(ValueError, match=r"\['Gated'\] must be a subclass of nn.Layer"):
        nn.models.load_model(path, CUSTOM_OBJECTS | {"Gated": Ridge})


def test_a_network_keeps_its_history_its_frozen_layers_and_its_sharing(path):
    net = make("Sequential")
    net.layers[1].trainable = False
    copy, trunk = reloaded([net, nn.Sequential(net.layers[:2])], path)
    assert trunk.layers[1] is copy.layers[1]
    assert [w.trainable for w in copy.weights] == [w.trainable for w in net.weights]
    assert (copy.history.history, copy.optimizer.iterations) == (net.history.history, 3)
    with pytest.raises(ValueError, match=r"holds a list\. Open it with fastml\.load"):
        nn.models.load_model(path)
    net.save(path)
    with pytest.raises(ValueError, match="Call compile first"):
        nn.models.load_model(path, compile=False).fit(X, CLASSES)


@pytest.mark.parametrize(
    "columns",
    [["size"], FRAME.columns[[0, 2]], [-1, 0], slice(None, "size"), FRAME.dtypes == "float64", []],
    ids=["names", "index", "positions", "slice", "mask", "none"],
)
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_column_transformer_is_as_it_was(columns, output, path):
    steps = [("numbers", SimpleImputer(strategy="median", add_indicator=True), columns)]
    steps += [("wood", OneHotEncoder(sparse_output=False), ["wood"]), ("old", "passthrough", [2])]
    model = ColumnTransformer(steps).set_output(transform=output)
    unfitted, copy = reloaded(model, path), reloaded(model.fit(FRAME), path)
    expected = model.transform(FRAME)
    for found in copy.transform(FRAME.iloc[:, ::-1]), unfitted.fit_transform(FRAME):
        assert type(found) is type(expected)
        assert_array_equal(found, expected)
    assert_array_equal(copy.get_feature_names_out(), model.get_feature_names_out())
    assert vars(copy).keys() == vars(model).keys()
    assert_array_equal(copy.fit_transform(FRAME), expected)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.array([[0.1, np.nan], [np.nan, np.nan]], np.float32), {"keep_empty_features": True}),
        (np.array([[1, -1], [2, 5]], np.int8), {"missing_values": -1, "strategy": "constant"}),
        (np.array([["a"], [None]], object), {"missing_values": None, "strategy": "constant"}),
        (pd.DataFrame({"a": [1, None, 2]}, dtype="Int64"), {"missing_values": pd.NA}),
    ],
)
def test_an_imputer_is_as_it_was(rows, options, path):
    model = SimpleImputer(add_indicator=True, **options).fit(rows)
    copy = reloaded(model, path)
    assert_array_equal(copy.transform(rows), model.transform(rows), strict=True)
    assert vars(copy).keys() == vars(model).keys()
    assert repr(copy.indicator_) == repr(model.indicator_)


def test_a_pipeline_holds_only_public_names_and_outlives_a_parameter(path):
    fastml.save(make("Pipeline"), path)
    document, arrays, _ = container.read(path)
    for entry in document["objects"]:
        if entry["class"].startswith("sklearn.") and "parameters" in entry["state"]:
            parameters, fitted = (entry["state"][part]["dict"] for part in ("parameters", "fitted"))
            assert not any(name.startswith("_") for name, _ in parameters + fitted)
            parameters.append(["since_removed", 1])
    path.write_bytes(b"".join(container.contents(document, arrays)))
    assert_array_equal(fastml.load(path).predict(FRAME), make("Pipeline").predict(FRAME))


def test_a_cache_folder_is_neither_saved_nor_taken_from_a_file(path):
    for model in (
        Pipeline([("r", Ridge())], memory="cache"),
        AgglomerativeClustering(memory="cache"),
    ):
        assert reloaded(model, path).memory is None
        document, arrays, _ = container.read(path)
        held = document["objects"][-1]["state"]
        if "parameters" in held:
            held["parameters"]["dict"].append(["memory", "cache"])
        else:
            held["memory"] = "cache"
        path.write_bytes(b"".join(container.contents(document, arrays)))
        with pytest.raises(ValueError, match="names a cache"):
            fastml.load(path)


def test_every_truncation_and_every_changed_byte_is_reported(path):
    fastml.save([Ridge(), X[0]], path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="is cut short"):
            fastml.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with pytest.raises(ValueError, match=r"damaged|cut short|not a file that|newer fastml"):
            fastml.load(path)


def test_a_newer_file_and_a_pickle_are_told_apart(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fastml._core.state.STATE_VERSION", STATE_VERSION + 1)
        fastml.save(Ridge(), path)
    with pytest.raises(ValueError, match=f"format {STATE_VERSION + 1} by a newer fastml"):
        fastml.load(path)
    joblib.dump(Ridge(), path)
    with pytest.raises(ValueError, match="Open a pickle with pickle or joblib"):
        fastml.load(path)


@pytest.mark.parametrize(
    ("objects", "model"),
    [
        ([{"class": "this.Zen", "state": {}}], None),
        ([{"class": "cluster.select_k", "state": {}}], None),
        ([{"class": "preprocessing.RobustScaler", "state": {}}], None),
        ([{"class": "cluster.KMeans", "state": {"_rules": {"dict": []}}}], None),
        ([{"class": "cluster.KMeans", "state": {"predict": 1}}], None),
        ([{"class": "cluster.KMeans", "state": {"_fits_blocks": False}}], None),
        ([{"class": "svm.SVR", "state": {"_banks": {"dict": []}}}], None),
        ([{"class": "cluster.KMeans", "state": {"init": {"object": 0}}}], None),
        ([{"custom": "this", "state": {}}], None),
        ([], {"function": "print"}),
        ([], {"constant": "nn.activations.np"}),
        ([], {"constant": "numpy.load"}),
        ([], {"constant": "metrics.pass_through"}),
        ([], {"dtype": "V8"}),
    ],
)
def test_only_known_classes_are_built_and_nothing_is_imported(objects, model, path):
    forge(path, objects, model)
    with pytest.raises(ValueError, match="does not hold a sound model"):
        fastml.load(path)
    assert "this" not in sys.modules


def test_a_small_file_cannot_ask_for_much_memory_or_time(path, peak_bytes):
    def refused(message):
        with pytest.raises(ValueError, match=message):
            fastml.load(path)

    forge(path, [], arrays=[np.zeros(11111)])
    path.write_bytes(path.read_bytes().replace(b"[11111]", b"[99999]"))
    assert peak_bytes(lambda: refused("larger than it is")) < 200_000
    layers = [[{"object": place - 1}] * 2 * bool(place) for place in range(60)]
    forge(path, [{"class": "cluster.KMeans", "state": {"init": each}} for each in layers])
    refused("too many times over")


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_alone(error, path, monkeypatch):
    def failing(*_):
        yield bytes(100_000)
        raise error

    fastml.save(Ridge(1), path)
    with monkeypatch.context() as patch:
        patch.setattr(container, "contents", failing)
        with pytest.raises(type(error), match=r"No space.*model\.fastml|^$"):
            fastml.save(Ridge(2), path)
    assert (fastml.load(path).alpha, list(path.parent.iterdir())) == (1, [path])


@pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")
def test_a_protected_file_stays_and_another_users_file_stays_theirs(path):
    fastml.save(Ridge(1), path)
    if os.geteuid() == 0:
        os.chown(path, 1, 2)
        fastml.save(Ridge(2), path)
        assert (path.stat().st_uid, path.stat().st_gid) == (1, 2)
    else:
        path.chmod(0o444)
        with pytest.raises(PermissionError, match="write-protected"):
            fastml.save(Ridge(2), path)


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_writing_follows_a_link_and_keeps_the_files_mode(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    fastml.save(Ridge(2), str(link))
    assert link.is_symlink()
    assert (fastml.load(path).alpha, path.stat().st_mode & 0o777) == (2, 0o600)
    with pytest.raises(ValueError, match="not a regular file"):
        fastml.save(Ridge(), path.parent)
    with pytest.raises(FileNotFoundError, match="There is no folder"):
        fastml.save(Ridge(), path.parent / "absent" / "model")


@pytest.mark.parametrize("name", ["left", "right", "feature"])
def test_a_pickles_indices_are_checked_too(name):
    model = DecisionTreeClassifier().fit(X, CLASSES)
    getattr(model.tree_.trees, name)[0] = 999
    with pytest.raises(ValueError, match=r"do not form trees|splits on column 999 of 3"):
        pickle.loads(pickle.dumps(model))
