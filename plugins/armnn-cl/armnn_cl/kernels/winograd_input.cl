// The input transform of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity.
// A work item turns four channels of a 6x6 patch into output[patch][36][channels].

// Transforms six values, `step` apart, in place.
INLINE void transform(float4 *d, int step) {
    const float4 d0 = d[0], d1 = d[step], d2 = d[2 * step];
    const float4 d3 = d[3 * step], d4 = d[4 * step], d5 = d[5 * step];
    d[0] = 4 * d0 - 5 * d2 + d4;
    d[step] = (d4 - 4 * d2) + (d3 - 4 * d1);
    d[2 * step] = (d4 - 4 * d2) - (d3 - 4 * d1);
    d[3 * step] = (d4 - d2) + 2 * (d3 - d1);
    d[4 * step] = (d4 - d2) - 2 * (d3 - d1);
    d[5 * step] = 4 * d1 - 5 * d3 + d5;
}

KERNEL(winograd_input) {
    int image = get_global_id(0);
    if (image >= items) return;
    const int channels = 4 * quads.value, channel = 4 * peel(&image, quads), patch = image;
    const int left = 4 * peel(&image, patches_across) - pad_x;
    const int top = 4 * peel(&image, patches_down) - pad_y;

    float4 d[36];
    UNROLL for (int i = 0; i < 36; ++i) {
        const int y = top + i / 6, x = left + i % 6;
        const bool inside = ((uint)y < (uint)height) & ((uint)x < (uint)width);
        const int pixel = inside ? (image * height + y) * width + x : 0;
        const float4 loaded = LOAD4(input, pixel * channels + channel);
        d[i] = inside ? loaded : (float4)0;
    }
    UNROLL for (int i = 0; i < 6; ++i) transform(d + 6 * i, 1);
    UNROLL for (int i = 0; i < 6; ++i) transform(d + i, 6);
    UNROLL for (int i = 0; i < 36; ++i) STORE4(output, (36 * patch + i) * channels + channel, d[i]);
}
