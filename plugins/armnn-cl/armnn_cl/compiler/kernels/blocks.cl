// Weights in blocks: words[level][columns] of 32 / BITS unsigned values along the depth, and
// scales and zero points [block][columns]. No word spans two blocks.

#define WORD_VALUES (32 / BITS)

// The real weights of four columns, from the values in place `place` of their words.
#define REAL_WEIGHTS(words, place, zeros, factors) \
    ((convert_float4(((words) >> (uint)(BITS * (place))) & ((1u << BITS) - 1)) - (zeros)) * (factors))

#if defined(UNPACK)
// To the weights of windows.cl: floats, or pairs of halves.
KERNEL(unpack_blocks) {
    int level = get_global_id(0);
    if (level >= items) return;
    const int column = 4 * peel(&level, quads), columns = 4 * quads.value;
    const int slot = min(divide(level, block_words), blocks - 1) * columns + column;
    const uint4 own = LOAD4(words, level * columns + column);
    const float4 zeros = convert_float4(LOAD4(zero_points, slot)), factors = LOAD4(scales, slot);
    for (int place = 0; place < WORD_VALUES; place += 2) {
        const int k = level * WORD_VALUES + place;
        const float4 a = k < depth ? REAL_WEIGHTS(own, place, zeros, factors) : 0;
        const float4 b = k + 1 < depth ? REAL_WEIGHTS(own, place + 1, zeros, factors) : 0;
#if output_is_float
        STORE4(output, k * columns + column, a);
        STORE4(output, (k + 1) * columns + column, b);
#else
        int4 pairs;
        vstore_half8_rte((float8)(a.x, b.x, a.y, b.y, a.z, b.z, a.w, b.w), 0, (half *)&pairs);
        STORE4(output, k / 2 * columns + column, pairs);
#endif
    }
}

#elif defined(GATHER)
KERNEL(gather_blocks) {
    int row = get_global_id(0);
    if (row >= items) return;
    const int k = peel(&row, depth), level = k / WORD_VALUES;
    const indices_t index = indices[row];
    if (index < -count || index >= count) {
        atomic_max(fault, fault_code);
        return;
    }
    const int column = index < 0 ? index + count : index;
    const int slot = divide(level, block_words) * columns + column;
    const uint4 own = words[level * columns + column];
    const float4 real = REAL_WEIGHTS(own, k % WORD_VALUES, zero_points[slot], LOAD(scales, slot));
    STORE(output, get_global_id(0), real.x);
}
#endif
