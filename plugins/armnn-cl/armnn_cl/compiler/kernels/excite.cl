// Squeeze-and-excitation after its pooling: two small products make a gate for each channel of an
// image, and the gates are applied to `input`, which is [image][pixels][4 * quads].
//
// A work-group takes tile_quads quads of channels of part_pixels pixels. It computes the whole of
// the first product itself, and its own columns of the second. Weights are [depth][columns].

#define MOST_SLICES 32
#define IN_FLIGHT 8  // Loads that are issued together, since a work-group mostly waits for them.

// Element i of `to` becomes `formula` of column 4 * first + i of the product, for `count` quads.
// The work-group regroups as [slices][count], and the slices share out the depth.
#define PRODUCT(to, formula, left, depth, weights, bias, all_quads, first, count)                \
    {                                                                                            \
        int slice = item;                                                                        \
        const int column = 4 * min(first + peel(&slice, count), all_quads - 1);                  \
        const int slices = min(min(divide(GROUP_SIZE, count), MOST_SLICES), depth);              \
        float4 sums = 0;                                                                         \
        for (int at = slice < slices ? slice : depth; at < depth; at += IN_FLIGHT * slices) {    \
            float lefts[IN_FLIGHT];                                                              \
            float4 rights[IN_FLIGHT];                                                            \
            UNROLL for (int j = 0; j < IN_FLIGHT; ++j) {                                         \
                const int k = min(at + j * slices, depth - 1);                                   \
                lefts[j] = left;                                                                 \
                rights[j] = LOAD4(weights, k * 4 * all_quads + column);                          \
            }                                                                                    \
            UNROLL for (int j = 0; j < IN_FLIGHT; ++j) {                                         \
                const float4 more = multiply_add((float4)lefts[j], rights[j], sums);             \
                sums = at + j * slices < depth ? more : sums;                                    \
            }                                                                                    \
        }                                                                                        \
        shares[item] = sums;                                                                     \
        barrier(CLK_LOCAL_MEM_FENCE);                                                            \
        for (int i = item; i < 4 * count.value; i += GROUP_SIZE) {                               \
            float sum = LOAD(bias, min(4 * first + i, 4 * all_quads - 1));                       \
            _Pragma("unroll 8") for (int s = 0; s < slices; ++s)                                 \
                sum += ((__local const float *)shares)[4 * s * count.value + i];                 \
            ((__local float *)to)[i] = formula(FORWARD, sum);                                    \
        }                                                                                        \
        barrier(CLK_LOCAL_MEM_FENCE);                                                            \
    }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(excite) {
    __local float4 shares[GROUP_SIZE], hidden[GROUP_SIZE], gates[GROUP_SIZE];
    const int item = get_local_id(0);
    int image = get_group_id(0);
    const int first_quad = peel(&image, tiles) * tile_quads.value;
    const int first_pixel = peel(&image, parts) * part_pixels;

    PRODUCT(hidden, first_formula, LOAD(pooled, image * first_depth + k), first_depth,
            first_weights, first_bias, hidden_quads.value, 0, hidden_quads)
    PRODUCT(gates, second_formula, ((__local const float *)hidden)[k], second_depth,
            second_weights, second_bias, quads, first_quad, tile_quads)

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
