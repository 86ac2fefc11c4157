// The output transform of Winograd's F(4x4, 3x3). A work item turns four channels of
// products[patch][36][columns] into 4x4 pixels.
//
// The transforms spread a NaN or an infinity over a whole patch. An item that meets one sums its
// pixels again from `input` and the plain `weights`, [3][3][channels][columns].

// Turns six values into four, `step` apart.
INLINE void transform(const float4 *m, float4 *to, int step) {
    to[0] = m[0] + (m[1] + m[2]) + (m[3] + m[4]);
    to[step] = (m[1] - m[2]) + 2 * (m[3] - m[4]);
    to[2 * step] = (m[1] + m[2]) + 4 * (m[3] + m[4]);
    to[3 * step] = (m[1] - m[2]) + 8 * (m[3] - m[4]) + m[5];
}

INLINE float4 plain_sums(PARAMETERS, int image, int out_y, int out_x, int column) {
    float4 sums = 0;
#pragma unroll 1
    for (int tap = 0; tap < 9; ++tap) {
        const int y = out_y + tap / 3 - pad_y, x = out_x + tap % 3 - pad_x;
        const bool inside = ((uint)y < (uint)height) & ((uint)x < (uint)width);
        for (int c = 0; c < channels; ++c) {
            const float value = inside ? input[((image * height + y) * width + x) * channels + c] : 0;
            sums += value * LOAD4(weights, (tap * channels + c) * columns + column);
        }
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

    float4 halfway[4 * 6], pixels[4 * 4], total = 0;
    UNROLL for (int y = 0; y < 6; ++y) {
        float4 line[6];
        UNROLL for (int x = 0; x < 6; ++x)
            line[x] = LOAD4(products, (36 * patch + 6 * y + x) * columns + column);
        transform(line, halfway + y, 6);
    }
    UNROLL for (int x = 0; x < 4; ++x) transform(halfway + 6 * x, pixels + x, 4);
    UNROLL for (int i = 0; i < 16; ++i) total += pixels[i];

    if (isfinite(total.x + total.y + total.z + total.w)) {
        EACH_SUM for (int i = 0; i < 16; ++i) FINISH_PIXEL(i, pixels[i])
    } else {
#pragma unroll 1
        for (int i = 0; i < 16; ++i) FINISH_PIXEL(i, plain_sums(FORWARD, image, y, x, column))
    }
}
