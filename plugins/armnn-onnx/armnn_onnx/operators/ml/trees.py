"""Tree ensembles: the two operators of opsets 1 to 3, and the one of opset 5."""

from itertools import repeat
from typing import NamedTuple

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import STRING, Array, DType, Value, concatenate

from ...call import Call, Rule
from .attributes import floats, integers, one_of
from .scores import TRANSFORMS, as_rows, best, both_classes, labelled, predicted, transformed
from .splits import MEMBER, MODES, Splits

_LEAF = -1
_MODE_NUMBERS = {mode: number for number, mode in enumerate(MODES[:MEMBER])} | {"LEAF": _LEAF}


class _Forest(NamedTuple):
    """Trees whose leaves cast votes: each gives a weight to a target."""

    splits: Splits
    leaf_count: int
    voters: Array
    targets: Array
    weights: Array


def _require_lengths(call: Call, what: str, *lists: Array) -> None:
    call.require(len(set(map(len, lists))) == 1, f"the lists of its {what} differ in length")


def _require_within(call: Call, what: str, indices: Array, stop: int) -> None:
    if (outside := indices[(indices < 0) | (indices >= stop)]).size:
        raise call.error(f"{what} {outside[0]} is out of range")


def _precise(call: Call, name: str) -> Array:
    """A list of float32, or a tensor in its place."""
    return floats(call, f"{name}_as_tensor" if call.has(f"{name}_as_tensor") else name)


def _missing_first(call: Call, count: int) -> Array:
    given = integers(call, "nodes_missing_value_tracks_true")
    return given != 0 if given.size else np.zeros(count, bool)


def _working_dtype(x: Value, thresholds: Array) -> DType:
    return np.dtype(np.float64 if np.float64 in (x.dtype, thresholds.dtype) else np.float32)


def _listed_forest(call: Call, x: Value, prefix: str) -> _Forest:
    """Of opsets 1 to 3, where a node is known by its tree's id and its own."""
    trees, ids, features, if_true, if_false = (
        integers(call, f"nodes_{name}", required=True)
        for name in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
    )
    names = call.attribute("nodes_modes", tuple)
    modes = np.fromiter(map(_MODE_NUMBERS.get, names, repeat(MEMBER)), np.int8, len(names))
    thresholds, missing = _precise(call, "nodes_values"), _missing_first(call, len(ids))
    _precise(call, "nodes_hitrates")  # They are a hint for speed.
    _require_lengths(
        call, "nodes", trees, ids, features, if_true, if_false, modes, thresholds, missing
    )
    call.require(len(ids) and MEMBER not in modes, "it has no nodes, or one of an unknown mode")
    _require_within(call, "the id", np.concatenate([trees, ids]), 2**31)
    known, order = np.unique(trees << 31 | ids, return_index=True)
    call.require(len(known) == len(ids), "two nodes of a tree have one id")
    is_split = modes != _LEAF
    places = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split))

    def found(what: str, tree: Array, node: Array) -> Array:
        at = order[np.minimum(np.searchsorted(known, tree << 31 | node), len(known) - 1)]
        if (absent := np.flatnonzero((trees[at] != tree) | (ids[at] != node))).size:
            raise call.error(
                f"tree {tree[absent[0]]} has no node {node[absent[0]]}, which is {what}"
            )
        return places[at]

    children = [found("a child", trees[is_split], side[is_split]) for side in (if_true, if_false)]
    splits = Splits.of(
        places[np.sort(np.unique(trees, return_index=True)[1])],
        features[is_split],
        modes[is_split],
        thresholds[is_split].astype(_working_dtype(x, thresholds)),
        missing[is_split],
        np.stack(children, 1),
    ).parents_first(call)
    voting_trees, voters, targets = (
        integers(call, f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids")
    )
    weights = _precise(call, f"{prefix}_weights")
    _require_lengths(call, "weights", voting_trees, voters, targets, weights)
    leaves = ~found("given a weight", voting_trees, voters)
    counts = leaves >= 0  # Old converters gave weights to inner nodes too, which mean nothing.
    return _Forest(splits, int(np.sum(~is_split)), leaves[counts], targets[counts], weights[counts])


def _indexed_forest(call: Call, x: Value) -> _Forest:
    """Of opset 5, where nodes and leaves have lists of their own."""
    features, modes, if_true, true_is_leaf, if_false, false_is_leaf = (
        integers(call, f"nodes_{name}", required=True)
        for name in (
            "featureids",
            "modes",
            "truenodeids",
            "trueleafs",
            "falsenodeids",
            "falseleafs",
        )
    )
    thresholds, missing = floats(call, "nodes_splits"), _missing_first(call, len(features))
    targets, weights = integers(call, "leaf_targetids"), floats(call, "leaf_weights")
    floats(call, "nodes_hitrates")  # They are a hint for speed.
    sides = (if_true, true_is_leaf != 0), (if_false, false_is_leaf != 0)
    _require_lengths(call, "nodes", features, modes, thresholds, missing, *sides[0], *sides[1])
    _require_lengths(call, "leaves", targets, weights)
    _require_within(call, "the mode", modes, len(MODES))
    _require_within(call, "the root", roots := integers(call, "tree_roots"), len(features))
    for child, is_leaf in sides:
        _require_within(call, "the child", child[~is_leaf], len(features))
        _require_within(call, "the leaf", child[is_leaf], len(targets))
    dtype = _working_dtype(x, thresholds)
    members, testers = (
        floats(call, "membership_values").astype(dtype),
        np.flatnonzero(modes == MEMBER),
    )
    call.require(np.isnan(members).sum() >= len(testers), "one of its nodes lacks its set")
    children = np.stack([np.where(is_leaf, ~child, child) for child, is_leaf in sides], 1)
    splits = Splits.of(roots, features, modes, thresholds.astype(dtype), missing, children)
    splits = splits.with_sets(testers, members).parents_first(call)
    return _Forest(splits, len(targets), np.arange(len(targets)), targets, weights)


def _sums(call: Call, x: Value, forest: _Forest, outputs: int) -> Value:
    """[rows, outputs]: the weights of the votes for each."""
    splits, count, voters, targets, weights = forest
    x = as_rows(call, x, splits.thresholds.dtype)
    call.require(count and 0 < outputs < 2**31, "it has no leaves or no targets")
    _require_within(call, "the target", targets, outputs)
    _require_within(call, "the feature", splits.features, 2**31)
    last = int(splits.features.max(initial=-1))
    call.require(x.shape[1] > last, f"feature {last} is out of range for {x.info}")
    columns = np.full(count, outputs)
    np.minimum.at(columns, voters, targets)
    width = int((targets - columns[voters]).max(initial=0)) + 1
    call.require_size((count, width), x.dtype)
    columns, leaves = np.minimum(columns, outputs - width), np.zeros(count * width, x.dtype)
    with np.errstate(all="ignore"):
        np.add.at(leaves, voters * width + targets - columns[voters], weights.astype(x.dtype))
    descriptor = layers.TreeEnsemble(
        outputs=outputs, leaves=leaves.reshape(count, width), columns=columns, **splits._asdict()
    )
    return x.apply(descriptor)


def _has_votes(call: Call, x: Value, forest: _Forest, outputs: int) -> Value:
    return _sums(call, x, forest._replace(weights=np.ones(len(forest.voters))), outputs) > 0


def _aggregated(call: Call, x: Value, forest: _Forest, outputs: int, function: str) -> Value:
    roots = forest.splits.roots
    if function in ("SUM", "AVERAGE"):
        sums = _sums(call, x, forest, outputs)
        return sums / len(roots) if function == "AVERAGE" else sums
    _require_within(call, "the target", forest.targets, outputs)
    if (owners := forest.splits.trees_of_leaves(forest.leaf_count)) is None:
        raise call.unsupported(f"trees that share nodes and are aggregated by {function}")
    # Each tree gets outputs of its own.
    apart = forest._replace(targets=owners[forest.voters].clip(0) * outputs + forest.targets)
    weights, voted = (y(call, x, apart, len(roots) * outputs) for y in (_sums, _has_votes))
    shape = weights.shape[0], len(roots), outputs
    weights = voted.select(weights, np.inf if function == "MIN" else -np.inf).reshape(*shape)
    extreme = weights.reduce(function.lower(), [1], keep_dims=False)
    return _has_votes(call, x, forest, outputs).select(extreme, 0)


def _with_base(call: Call, sums: Value, base: Array) -> Value:
    return sums + call.constant(base, sums.dtype) if base.any() else sums


def regressor(call: Call, x: Value) -> Value:
    forest, count = _listed_forest(call, x, "target"), call.integer("n_targets")
    function = call.choice("aggregate_function", ("SUM", "AVERAGE", "MIN", "MAX"))
    base = _precise(call, "base_values")
    call.require(len(base) in (0, count), f"it has {len(base)} base values for {count} targets")
    values = _with_base(call, _aggregated(call, x, forest, count, function), base)
    return predicted(values.cast(np.float32), call.choice("post_transform", TRANSFORMS))


def tree_ensemble(call: Call, x: Value) -> Value:
    functions = ("AVERAGE", "SUM", "MIN", "MAX")
    function, transform = call.integer("aggregate_function", 1), call.integer("post_transform", 0)
    fits = 0 <= function < len(functions) and 0 <= transform < len(TRANSFORMS)
    call.require(fits, "its aggregate_function or its post_transform is unknown")
    forest = _indexed_forest(call, x)
    count = call.integer("n_targets", int(forest.targets.max(initial=0)) + 1)
    values = _aggregated(call, x, forest, count, functions[function])
    return predicted(values, TRANSFORMS[transform]).cast(x.dtype)


def _binary_classifier(
    call: Call, x: Value, forest: _Forest, labels: Array, base: Array, transform: str
) -> tuple[Value, Value]:
    """The converters have all leaves vote for the first class, and mean the second by that."""
    is_probability = bool(np.all(forest.weights >= 0))
    voted = [target for target in (0, 1) if target in forest.targets] or [0]
    if voted == [0] and len(base) < 2:
        score = _with_base(call, _sums(call, x, forest, 1), base)
        both = both_classes(score, transform, is_probability)
    else:  # These forms are rare, and ONNX Runtime's rules for them have no better reason.
        sums, has_votes = _sums(call, x, forest, 2), np.isin([0, 1], voted)
        if len(base) == 2 and 1 in voted:
            score = _with_base(call, sums.window(1, 0, 1), base[1:])
            sums = concatenate([-score * (0 in voted), score], 1)
        else:
            sums = _with_base(call, sums, np.pad(base, (0, 2 - len(base))) * has_votes)
        score, both = sums.at(1, voted[-1]), transformed(sums, transform)
    least = 0.5 if is_probability and len(voted) == 1 else 0
    return labelled(call, labels, score > least), both.cast(np.float32)


def classifier(call: Call, x: Value) -> tuple[Value, Value]:
    labels = one_of(call, classlabels_strings=STRING, classlabels_int64s=np.int64)
    forest, base = _listed_forest(call, x, "class"), _precise(call, "base_values")
    transform, count = call.choice("post_transform", TRANSFORMS), len(labels)
    call.require(len(base) <= count, f"it has {len(base)} base values for {count} classes")
    if count == 2:
        return _binary_classifier(call, x, forest, labels, base, transform)
    scores = ranked = _with_base(
        call, _sums(call, x, forest, count), np.pad(base, (0, count - len(base)))
    )
    if len(base) < count and not _always_votes(forest, count):  # Only a class with a vote can win.
        stands = _has_votes(call, x, forest, count) | call.constant(np.arange(count) < len(base))
        ranked = stands.select(scores, -np.inf)
    return labelled(call, labels, best(ranked)), predicted(scores.cast(np.float32), transform)


def _always_votes(forest: _Forest, count: int) -> bool:
    """Whether each class has a tree in which all leaves vote for it."""
    if (owners := forest.splits.trees_of_leaves(forest.leaf_count)) is None:
        return False
    votes = np.sort(forest.voters * count + forest.targets)
    voters, targets = np.divmod(votes[np.diff(votes, prepend=-1) > 0], count)
    pairs, voting = np.unique((owners[voters] + 1) * count + targets, return_counts=True)
    is_whole = (pairs >= count) & (voting == np.bincount(owners + 1)[pairs // count])
    return len(set((pairs[is_whole] % count).tolist())) == count


RULES: dict[str, Rule] = {
    "TreeEnsemble": tree_ensemble,
    "TreeEnsembleClassifier": classifier,
    "TreeEnsembleRegressor": regressor,
}
