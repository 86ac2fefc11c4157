// Squeeze-and-excitation: from the means of an image's channels, two small products make a gate for
// each. The gates are applied to `input`, which is [image][pixels][4 * quads]. The means are in
// `pooled`, or come from the `partials` of depthwise.cl.
//
// A work-group takes tile_quads quads of channels of part_pixels pixels. It computes the whole of
// the first product itself, and its own columns of the second. Weights are [depth][columns].

#define MOST_SLICES 32
#define IN_FLIGHT 8  // Loads that are issued together, since a work-group mostly waits for them.
#define FLOATS(quads) ((__local float *)(quads))

// The sums over `k` of left * right, for `count` quads of columns from `first`. Then `store` runs
// for each `sum` and its `column`. The work-group regroups as [slices][count] to share out `depth`.
#define PRODUCT(left, right, depth, all_quads, first, count, store)                           \
    {                                                                                         \
        int slice = item;                                                                     \
        const int column = 4 * min(first + peel(&slice, count), all_quads - 1);               \
        const int slices = min(min(divide(GROUP_SIZE, count), MOST_SLICES), depth);           \
        float4 sums = 0;                                                                      \
        for (int at = slice < slices ? slice : depth; at < depth; at += IN_FLIGHT * slices) { \
            float lefts[IN_FLIGHT];                                                           \
            float4 rights[IN_FLIGHT];                                                         \
            UNROLL for (int j = 0; j < IN_FLIGHT; ++j) {                                      \
                const int k = min(at + j * slices, depth - 1);                                \
                lefts[j] = left;                                                              \
                rights[j] = right;                                                            \
            }                                                                                 \
            UNROLL for (int j = 0; j < IN_FLIGHT; ++j) {                                      \
                const float4 more = multiply_add((float4)lefts[j], rights[j], sums);          \
                sums = at + j * slices < depth ? more : sums;                                 \
            }                                                                                 \
        }                                                                                     \
        shares[item] = sums;                                                                  \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
        for (int i = item; i < 4 * min(count.value, all_quads - first); i += GROUP_SIZE) {    \
            const int column = 4 * first + i;                                                 \
            float sum = 0;                                                                    \
            _Pragma("unroll 8") for (int s = 0; s < slices; ++s)                              \
                sum += FLOATS(shares)[4 * s * count.value + i];                               \
            store;                                                                            \
        }                                                                                     \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
    }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(excite) {
    __local float4 shares[GROUP_SIZE], hidden[GROUP_SIZE], gates[GROUP_SIZE];
    const int item = get_local_id(0);
    int image = get_group_id(0);
    const int first_quad = peel(&image, tiles) * tile_quads.value;
    const int first_pixel = peel(&image, parts) * part_pixels;

#ifdef partials_t
    __local float means[MOST_CHANNELS];
    for (int start = 0; start < quads; start += mean_quads.value)
        PRODUCT(1.0f, LOAD4(partials, (image * partial_count + k) * 4 * quads + column),
                partial_count, quads, start, mean_quads, means[column] = sum / pixels)
#define MEAN means[k]
#else
#define MEAN LOAD(pooled, image * first_depth + k)
#endif
    PRODUCT(MEAN, LOAD4(first_weights, k * 4 * hidden_quads.value + column), first_depth,
            hidden_quads.value, 0, hidden_quads,
            FLOATS(hidden)[i] = first_formula(FORWARD, sum + first_bias[column]))
    PRODUCT(FLOATS(hidden)[k], LOAD4(second_weights, k * 4 * quads + column), second_depth, quads,
            first_quad, tile_quads,
            FLOATS(gates)[i] = second_formula(FORWARD, sum + second_bias[column]))

    const int count = min(part_pixels, pixels - first_pixel) * tile_quads.value;
#pragma unroll 4
    for (int i = item; i < count; i += GROUP_SIZE) {
        int pixel = i;
        const int quad = peel(&pixel, tile_quads);
        if (first_quad + quad < quads) {
            const int index = 4 * ((image * pixels + first_pixel + pixel) * quads + first_quad + quad);
            const float4 x = LOAD4(input, index), gate = gates[quad];
            STORE4(output, index, ((float4)(GATED(x.x, gate.x), GATED(x.y, gate.y),
                                            GATED(x.z, gate.z), GATED(x.w, gate.w))));
        }
    }
}
