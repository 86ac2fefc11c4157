// Each sequence's positions of cache[batch][heads][held][depth], then its `count` of
// fresh[batch][count][heads][depth], then zeros.

KERNEL(append_to_cache) {
    const int index = get_global_id(0);
    if (index >= items) return;
    int batch = index;
    const int d = peel(&batch, depth), position = peel(&batch, size), head = peel(&batch, heads);
    const int after = position - clamp(lengths[batch], 0, min(held, size.value - count));
    float element = 0;
    if (after < 0)
        element = LOAD(cache, ((batch * heads.value + head) * held + position) * depth.value + d);
    else if (after < count)
        element = LOAD(fresh, ((batch * count + after) * heads.value + head) * depth.value + d);
    STORE(output, index, element);
}
