// The input transform of Winograd's F(4x4, 3x3), at the points 0, +-sqrt(1/2), +-sqrt(2) and
// infinity. A work item turns four channels of a 6x6 patch into output[patch][POINTS][channels].
// After the 36 points come the patch's magnitude and energy, which products/winograd.py explains.

// Transforms six values, `step` apart, in place.
INLINE void transform(float4 *d, int step) {
    const float4 d0 = d[0], d1 = d[step], d2 = d[2 * step];
    const float4 d3 = d[3 * step], d4 = d[4 * step], d5 = d[5 * step];
    d[0] = d0 - 2.5f * d2 + d4;
    d[step] = (d4 - 2 * d2) + M_SQRT1_2_F * (d3 - 2 * d1);
    d[2 * step] = (d4 - 2 * d2) - M_SQRT1_2_F * (d3 - 2 * d1);
    d[3 * step] = (d4 - 0.5f * d2) + M_SQRT2_F * (d3 - 0.5f * d1);
    d[4 * step] = (d4 - 0.5f * d2) - M_SQRT2_F * (d3 - 0.5f * d1);
    d[5 * step] = d1 - 2.5f * d3 + d5;
}

// The least sum of magnitudes over the windows of the first `down` by `across` outputs.
INLINE float4 least_window(const float4 *d, int down, int across) {
    float4 least = INFINITY;
    UNROLL for (int y = 0; y < 4; ++y) {
        float4 sums[6];
        UNROLL for (int x = 0; x < 6; ++x)
            sums[x] = fabs(d[6 * y + x]) + fabs(d[6 * y + 6 + x]) + fabs(d[6 * y + 12 + x]);
        UNROLL for (int x = 0; x < 4; ++x)
            if (y < down && x < across) least = fmin(least, sums[x] + sums[x + 1] + sums[x + 2]);
    }
    return least;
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
    const int first = POINTS * patch * channels + channel;
    const float4 magnitude = least_window(d, out_height - top - pad_y, out_width - left - pad_x);
    STORE4(output, first + 36 * channels, magnitude);

    float4 total = 0;
    UNROLL for (int i = 0; i < 36; ++i) total += fabs(d[i]);
    float4 energy = select((float4)0, (float4)least_energy, total > 0);
    UNROLL for (int i = 0; i < 6; ++i) transform(d + 6 * i, 1);
    UNROLL for (int i = 0; i < 6; ++i) transform(d + i, 6);
    UNROLL for (int i = 0; i < 36; ++i) {
        energy = mad(d[i], d[i], energy);
        STORE4(output, first + i * channels, d[i]);
    }
    STORE4(output, first + 37 * channels, energy);
}
