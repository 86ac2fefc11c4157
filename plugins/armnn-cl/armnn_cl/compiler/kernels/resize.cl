// Bilinear resizing of channels-last images, with the arithmetic of ResizeBilinear.taps.

// The two input positions around an output, and the weight of the second.
typedef struct {
    int low, high;
    float weight;
} taps;

INLINE taps taps_of(int position, int size, int step_bits, float shift) {
    const float unbounded = (convert_float(position) + shift) * as_float(step_bits) - shift;
    const float at = clamp(unbounded, 0.0f, convert_float(size - 1));
    const int low = min((int)at, size - 1);
    const taps found = {low, min(low + 1, size - 1), at - convert_float(low)};
    return found;
}

INLINE float between(float first, float second, float weight) {
    return first + (second - first) * weight;
}

KERNEL(resize) {
    const int index = LANES * get_global_id(0);
    if (index >= count) return;
    int image = index;
    const int channel = peel(&image, channels);
    const int x = peel(&image, out_width), y = peel(&image, out_height);
    const taps rows = taps_of(y, height, step_bits_y, centre);
    const taps columns = taps_of(x, width, step_bits_x, centre);

    float across[2][LANES];
    _Pragma("unroll") for (int i = 0; i < 2; ++i) {
        const int row = (image * height + (i ? rows.high : rows.low)) * width;
        input_value left[LANES], right[LANES];
        LOAD_LANES(left, input, (row + columns.low) * channels.value + channel);
        LOAD_LANES(right, input, (row + columns.high) * channels.value + channel);
        EACH_LANE across[i][lane] =
            between(REAL(input, left[lane]), REAL(input, right[lane]), columns.weight);
    }

    output_value results[LANES];
    EACH_LANE results[lane] =
        STORED(output, between(across[0][lane], across[1][lane], rows.weight));
    STORE_LANES(output, index, results);
}
