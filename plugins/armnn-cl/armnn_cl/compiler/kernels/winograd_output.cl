// The output transform of Winograd's F(4x4, 3x3). A work item turns four channels of
// products[patch][POINTS][columns] into 4x4 pixels.
//
// The transforms spread rounding errors, NaN and infinity over a whole patch. A pixel at risk is
// summed again from `input` and the plain `weights`, [3][3][channels][columns]. `risks` holds, for
// each column, a factor of the energy, and then for each one of the products' squares.

// Turns six values into four, `step` apart.
INLINE void transform(const float4 *m, float4 *to, int step) {
    to[0] = m[0] + (m[1] + m[2]) + M_SQRT2_F / 4 * (m[3] + m[4]);
    to[step] = M_SQRT1_2_F * (m[1] - m[2]) + 0.5f * (m[3] - m[4]);
    to[2 * step] = 0.5f * (m[1] + m[2]) + M_SQRT1_2_F * (m[3] + m[4]);
    to[3 * step] = M_SQRT2_F / 4 * (m[1] - m[2]) + (m[3] - m[4]) + m[5];
}

// Each tap is summed apart, which keeps the error small.
INLINE float4 plain_sums(PARAMETERS, int image, int out_y, int out_x, int column) {
    float4 sums = 0;
#pragma unroll 1
    for (int tap = 0; tap < 9; ++tap) {
        const int y = out_y + tap / 3 - pad_y, x = out_x + tap % 3 - pad_x;
        const bool inside = ((uint)y < (uint)height) & ((uint)x < (uint)width);
        const int pixel = inside ? (image * height + y) * width + x : 0;
        float4 part = 0;
        for (int c = 0; c < channels; c += 4) {
            const float4 values = inside ? LOAD4(input, pixel * channels + c) : (float4)0;
            const int at = (tap * channels + c) * columns + column;
            part += values.x * LOAD4(weights, at) + values.y * LOAD4(weights, at + columns) +
                    values.z * LOAD4(weights, at + 2 * columns) +
                    values.w * LOAD4(weights, at + 3 * columns);
        }
        sums += part;
    }
    return sums;
}

#define FINISH_PIXEL(i, sums)                                                                 \
    {                                                                                         \
        const int y = top + (i) / 4, x = left + (i) % 4;                                      \
        if (y < out_height && x < out_width)                                                  \
            finish(FORWARD, sums, (image * out_height + y) * out_width + x, 0, column);       \
    }

KERNEL(winograd_output) {
    int image = get_global_id(0);
    if (image >= items) return;
    const int column = 4 * peel(&image, quads), patch = image;
    const int left = 4 * peel(&image, patches_across), top = 4 * peel(&image, patches_down);

    const int first = POINTS * patch * columns + column;

    float4 halfway[4 * 6], pixels[4 * 4], squares = 0;
    UNROLL for (int y = 0; y < 6; ++y) {
        float4 line[6];
        UNROLL for (int x = 0; x < 6; ++x) {
            line[x] = LOAD4(products, first + (6 * y + x) * columns);
            squares = mad(line[x], line[x], squares);
        }
        transform(line, halfway + y, 6);
    }
    UNROLL for (int x = 0; x < 4; ++x) transform(halfway + 6 * x, pixels + x, 4);

    // The least sum of |weight * input| for which the error is tolerable. The patch's magnitude
    // is one lower bound on that sum, and a pixel's own size is another. NaN passes neither test.
    const float4 magnitude = LOAD4(products, first + 36 * columns);
    const float4 energy = LOAD4(products, first + 37 * columns);
    const float4 needed =
        sqrt(energy * LOAD4(risks, column) + squares * LOAD4(risks, columns + column)) -
        fabs(LOAD4(bias, column));
    int at_risk = 0;
    UNROLL for (int i = 0; i < 16; ++i)
        at_risk |= !all((magnitude - needed >= 0) | (fabs(pixels[i]) > needed)) << i;

    EACH_SUM for (int i = 0; i < 16; ++i)
        if (!(at_risk >> i & 1)) FINISH_PIXEL(i, pixels[i])
#pragma unroll 1
    while (at_risk) {
        const int i = 31 - clz(at_risk);
        at_risk ^= 1 << i;
        FINISH_PIXEL(i, plain_sums(FORWARD, image, y, x, column))
    }
}
