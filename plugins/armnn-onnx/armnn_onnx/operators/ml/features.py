"""Preprocessing: scaling, missing values, categories and maps."""

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import STRING, Array, Value, concatenate

from ...call import Call, Rule
from ...containers import Mapped, Zipped
from .attributes import floats, integers, listed, one_of
from .scores import as_rows

# A number is compared with up to this many keys, in layers that any backend runs.
_MOST_COMPARED = 64


def _positions(call: Call, x: Value, keys: Array) -> Value:
    """As the layer Lookup."""
    call.require(x.dtype.kind == keys.dtype.kind, f"it has no keys for {x.info}")
    dtype = np.promote_types(x.dtype, keys.dtype)
    x, table = x.cast(dtype), call.constant(keys, dtype)
    if dtype == STRING or not 0 < len(keys) <= _MOST_COMPARED:
        return x.apply(layers.Lookup(), table)
    x = x.unsqueeze(-1)
    hits = x.equals(table)
    if np.isnan(keys).any():
        hits = hits | (x.differs(x) & table.differs(table))
    found = hits.select(call.constant(np.arange(len(keys)), np.int32), len(keys))
    return found.reduce("min", [-1], keep_dims=False)


def _mapped(call: Call, x: Value, keys: Array, values: Array, default: object) -> Value:
    call.require(len(keys) == len(values), f"it has {len(keys)} keys and {len(values)} values")
    table = np.concatenate([values, np.array([default], values.dtype)])
    return call.constant(table).take(_positions(call, x, keys), 0)


def _defaults(call: Call) -> dict[str, object]:
    """By NumPy's letter for the kind of the values."""
    return {
        "O": call.attribute("default_string", str, "_Unused"),
        "i": call.integer("default_int64", -1),
        "f": call.number("default_float", -0.0),
    }


def _either_way(call: Call, x: Value, strings: Array, numbers: Array) -> Value:
    keys, values = (strings, numbers) if x.dtype == STRING else (numbers, strings)
    return _mapped(call, x, keys[::-1], values[::-1], _defaults(call)[values.dtype.kind])


def category_mapper(call: Call, x: Value) -> Value:
    return _either_way(call, x, listed(call, "cats_strings", STRING), integers(call, "cats_int64s"))


def label_encoder(call: Call, x: Value) -> Value:
    if call.has("classes_strings"):
        classes = listed(call, "classes_strings", STRING)
        return _either_way(call, x, classes, np.arange(len(classes)))

    def side(name: str) -> Array:
        if call.has(f"{name}_tensor"):
            return call.attribute(f"{name}_tensor", np.ndarray).ravel()
        kinds = {"strings": STRING, "int64s": np.dtype(np.int64), "floats": np.dtype(np.float32)}
        return one_of(call, **{f"{name}_{kind}": dtype for kind, dtype in kinds.items()})

    keys, values = side("keys"), side("values")
    default = _defaults(call).get(values.dtype.kind, 0)
    if call.has("default_tensor"):
        given = call.attribute("default_tensor", np.ndarray)
        call.require(given.size == 1 and given.dtype == values.dtype, "its default is no value")
        default = given.item()
    return _mapped(call, x, keys, values, default)


def one_hot_encoder(call: Call, x: Value) -> Value:
    categories = one_of(call, cats_strings=STRING, cats_int64s=np.int64)
    count = len(categories)
    found = _positions(call, x if x.dtype == STRING else x.cast(np.int64), categories[::-1])
    if not call.flag("zeros", True):
        greatest = found.flatten().pad_axis(0, 0, 1).reduce("max", [0])
        is_known = call.size_in("category", greatest) < count
        call.require(is_known, "a value is none of its categories, and it does not ignore those")
    return found.unsqueeze(-1).equals(call.constant(np.arange(count)[::-1], np.int32)).cast("f4")


def _per_feature(call: Call, x: Value, name: str, values: Array) -> Value:
    """One value for all, or one for each index of the second axis."""
    call.require_rank(x, 1)
    axis = min(x.rank - 1, 1)
    fits = len(values) == 1 or sizes.equal(x.shape[axis], len(values))
    call.require(fits, f"its {name} has {len(values)} values, but its input is {x.info}")
    return call.constant(values, x.dtype).along(axis, x.rank)


def scaler(call: Call, x: Value) -> Value:
    x = x if x.dtype == np.float64 else x.cast(np.float32)
    if (offset := floats(call, "offset")).size:
        x = x - _per_feature(call, x, "offset", offset)
    if (scale := floats(call, "scale")).size:
        x = x * _per_feature(call, x, "scale", scale)
    return x.cast(np.float32)


def imputer(call: Call, x: Value) -> Value:
    values = one_of(call, imputed_value_floats=np.float32, imputed_value_int64s=np.int64)
    real, whole = call.number("replaced_value_float", 0), call.integer("replaced_value_int64", 0)
    call.require(values.dtype.kind == x.dtype.kind, f"it has no values for {x.info}")
    replaced = real if x.dtype.kind == "f" else whole
    is_missing = x.differs(x) if np.isnan(replaced) else x.equals(replaced)
    return is_missing.select(_per_feature(call, x, "list of values", values), x)


def normalizer(call: Call, x: Value) -> Value:
    call.require_rank(x, 1, 2)
    x = x.cast(np.float32)
    match call.choice("norm", ("MAX", "L1", "L2")):
        case "MAX":
            norm = x.reduce("max", [-1])
        case "L1":
            norm = abs(x).reduce("sum", [-1])
        case _:
            norm = x.square().reduce("sum", [-1]).sqrt()
    return x / norm.equals(0).select(1, norm)


def array_feature_extractor(call: Call, x: Value, indices: Value) -> Value:
    call.require_rank(x, 1)
    taken = x.take(indices.flatten(), -1)
    return taken.unsqueeze(0) if x.rank == 1 else taken


def feature_vectorizer(call: Call, first: Value, *others: Value) -> Value:
    """Each input is cut or filled with zeros to its size."""
    widths, parts = integers(call, "inputdimensions").tolist(), []
    call.require(len(widths) == 1 + len(others), "it needs one size for each input")
    for x, width in zip((first, *others), widths):
        call.require(width >= 0, f"it cannot take {width} features")
        rows = as_rows(call, x).part(1, 0, width)
        parts.append(rows.pad_axis(1, 0, width - rows.shape[1]))
    return concatenate(parts, 1)


def _values_at(call: Call, x: Mapped, values: Value, keys: Value) -> Value:
    """As one row, with 0 or an empty string where the map lacks the key."""
    call.require(keys.dtype == x.keys.dtype, "the keys of its map are of another type")
    return values.pad_axis(0, 0, 1).take(keys.apply(layers.Lookup(), x.keys).unsqueeze(0), 0)


def dict_vectorizer(call: Call, x: Mapped) -> Value:
    vocabulary = one_of(call, string_vocabulary=STRING, int64_vocabulary=np.int64)
    return _values_at(call, x, x.values, call.constant(vocabulary))


def cast_map(call: Call, x: Mapped) -> Value:
    dtypes = {"TO_FLOAT": np.float32, "TO_STRING": object, "TO_INT64": np.int64}
    values, count = (
        x.values.cast(dtypes[call.choice("cast_to", dtypes)]),
        call.integer("max_map", 1),
    )
    if call.choice("map_form", ("DENSE", "SPARSE")) == "DENSE":
        return values.unsqueeze(0)
    return _values_at(call, x, values, call.positions(count))


def zip_map(call: Call, x: Value) -> Zipped:
    call.require_rank(x, 1, 2)
    labels = one_of(call, classlabels_strings=STRING, classlabels_int64s=np.int64)
    call.require(sizes.equal(x.shape[-1], len(labels)), f"it has {len(labels)} labels for {x.info}")
    rows, (keys, lasts) = as_rows(call, x), np.unique(labels[::-1], return_index=True)
    columns = len(labels) - 1 - lasts  # ONNX Runtime's dicts are in the order of their keys.
    return Zipped(keys, rows if np.array_equal(keys, labels) else rows.take(columns, 1))


RULES: dict[str, Rule] = {
    "ArrayFeatureExtractor": array_feature_extractor,
    "Binarizer": lambda call, x: (x > call.number("threshold", 0)).cast(x.dtype),
    "CastMap": cast_map,
    "CategoryMapper": category_mapper,
    "DictVectorizer": dict_vectorizer,
    "FeatureVectorizer": feature_vectorizer,
    "Imputer": imputer,
    "LabelEncoder": label_encoder,
    "Normalizer": normalizer,
    "OneHotEncoder": one_hot_encoder,
    "Scaler": scaler,
    "ZipMap": zip_map,
}
