// Products of a few rows with up to three matrices, in the time that it takes to read those.
//
// A work-group is [SLICES][QUAD_ITEMS]: it has one row, and the same quads of columns of each
// matrix, and its slices share out the depth in steps of eight. With `gamma`, the row is
// RMS-normalized on the way. Matrix 0 goes through the epilogue, after the others are stored.

#define GROUP_SIZE (SLICES * QUAD_ITEMS)

// Each adds the products of the step from `k` to sums[n], for weights of one format.
#define ADD_FLOATS(n, column)                                                                  \
    UNROLL for (int i = 0; i < 8; ++i)                                                         \
        sums[n] = multiply_add((float4)x[i], LOAD4(weights##n, (k + i) * columns##n + column), \
                               sums[n]);

#define ADD_HALF_PAIRS(n, column)                                                    \
    UNROLL for (int i = 0; i < 8; i += 2) {                                          \
        const int4 bits = LOAD4(weights##n, (k + i) / 2 * columns##n + column);      \
        const float8 pairs = vload_half8(0, (const half *)&bits);                    \
        sums[n] = multiply_add((float4)x[i], pairs.even, sums[n]);                   \
        sums[n] = multiply_add((float4)x[i + 1], pairs.odd, sums[n]);                \
    }

#define ADD_HALF_ROWS(n, column)                                                              \
    {                                                                                         \
        float own[4];                                                                         \
        UNROLL for (int c = 0; c < 4; ++c) {                                                  \
            const uint4 bits = *(__global const uint4 *)(weights##n + (column + c) * depth + k); \
            const float8 eight = vload_half8(0, (const half *)&bits);                         \
            own[c] = dot(eight.lo, vload4(0, x)) + dot(eight.hi, vload4(1, x));               \
        }                                                                                     \
        sums[n] += vload4(0, own);                                                            \
    }

#define ADD_BLOCKS(n, column)                                                                    \
    UNROLL for (int i = 0; i < 8; i += WORD_VALUES) {                                            \
        const int level = (k + i) / WORD_VALUES;                                                 \
        const int slot = min(divide(level, block_words##n), blocks##n - 1) * columns##n + column; \
        const uint4 own = LOAD4(words##n, level * columns##n + column);                          \
        const float4 zeros = convert_float4(LOAD4(zero_points##n, slot));                        \
        float4 part = 0;                                                                         \
        UNROLL for (int j = 0; j < WORD_VALUES; ++j)                                             \
            part = multiply_add((float4)x[i + j], REAL_WEIGHTS(own, j, zeros, 1.0f), part);      \
        sums[n] = multiply_add(part, LOAD4(scales##n, slot), sums[n]);                           \
    }

#define ADD(n, format) format(n, min(column, columns##n - 4))

// The epilogue may read these outputs back, so they go through the same kind of access.
#define STORE_OTHER(n)                                                                    \
    if (column < columns##n)                                                              \
        STORE4(output##n, row * columns##n + column, sums[n] * factor + LOAD4(bias##n, column));

// Eight elements of `from`, with zeros past the row's end.
#define LOAD_STEP(to, from, start)                                                          \
    if (is_in_eights) {                                                                      \
        vstore4(LOAD4(from, start + k), 0, to);                                             \
        vstore4(LOAD4(from, start + k + 4), 1, to);                                         \
    } else {                                                                                \
        UNROLL for (int i = 0; i < 8; ++i) to[i] = k + i < depth ? LOAD(from, start + k + i) : 0; \
    }

KERNEL(multiply_rows) {
    const int item = get_local_id(0), slice = item / QUAD_ITEMS, row = get_global_id(1);
    const int column = 4 * (get_group_id(0) * QUAD_ITEMS + item % QUAD_ITEMS);
    float4 sums[SUMS];  // The one after the matrices' has the squares of the row.
    UNROLL for (int n = 0; n < SUMS; ++n) sums[n] = 0;

#pragma unroll 2
    for (int k = 8 * slice; k < depth; k += 8 * SLICES) {
        float x[8];
        LOAD_STEP(x, input, row * depth)
#ifdef gamma_t
        float gains[8];
        LOAD_STEP(gains, gamma, 0)
        UNROLL for (int i = 0; i < 8; ++i) {
            sums[SUMS - 1].x += x[i] * x[i];
            x[i] *= gains[i];
        }
#endif
        ADD_ALL
    }

#if SLICES > 1
    __local float4 shares[SUMS][GROUP_SIZE];
    UNROLL for (int reach = SLICES / 2; reach; reach /= 2) {
        if (slice >= reach && slice < 2 * reach)
            UNROLL for (int n = 0; n < SUMS; ++n) shares[n][item] = sums[n];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice < reach)
            UNROLL for (int n = 0; n < SUMS; ++n) sums[n] += shares[n][item + reach * QUAD_ITEMS];
    }
    if (slice) return;
#endif
#ifdef gamma_t
    const float factor = rsqrt(sums[SUMS - 1].x / depth + epsilon);
#else
    const float factor = 1;
#endif
    STORE_OTHERS
    if (column < columns) finish(FORWARD, sums[0] * factor, row, 0, column);
}
