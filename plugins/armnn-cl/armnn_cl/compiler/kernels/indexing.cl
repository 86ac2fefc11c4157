// Gather and scatter. Each step of `walk` is one element of the gathered or scattered values. It
// leads to a place in the indexed tensor, and to `depth` indices that move on from there; `bounds`
// holds the size and the stride of the axis that each of them is for.

// Where a step lies in the indexed tensor. For a bad index, it raises the fault and returns -1.
INLINE int located(PARAMETERS, int step) {
    int2 at = walked(step, walk, rank);
    for (int i = 0; i < depth; ++i) {
        const indices_t index = indices[at.y + i];
        const int size = bounds[2 * i], stride = bounds[2 * i + 1];
        if (index < -size || index >= size) {
            atomic_max(fault, fault_code);
            return -1;
        }
        at.x += (int)(index < 0 ? index + size : index) * stride;
    }
    return at.x;
}

#if defined(GATHER)
KERNEL(indexed) {
    const int step = get_global_id(0);
    if (step >= items) return;
    const int from = located(FORWARD, step);
    if (from >= 0) move_word(output, step, input, from, width);
}

#elif defined(CLAIM)
// Of the updates that go to one element, the last becomes its owner.
KERNEL(indexed) {
    const int step = get_global_id(0);
    if (step >= items) return;
    const int to = located(FORWARD, step);
    if (to >= 0) atomic_max(owners + to, step);
}

#elif defined(COMBINE)
// The updates are [outer][turns][inner]. Only those that differ in their turn alone can meet, so
// one work item applies all of these, in order.
KERNEL(indexed) {
    int outer = get_global_id(0);
    if (outer >= items) return;
    const int offset = peel(&outer, inner);
    for (int turn = 0; turn < turns; ++turn) {
        const int step = (outer * turns + turn) * inner.value + offset;
        const int to = located(FORWARD, step);
        if (to < 0) return;
        const output_value old = LOAD(output, to), update = LOAD(updates, step);
        STORE(output, to, COMBINE);
    }
}
#endif
