// Bilinear resizing of channels-last images. For each output row and column, the taps are two
// input indices, and the weight is that of the second.

INLINE float between(float first, float second, float weight) {
    return first + (second - first) * weight;
}

KERNEL(resize) {
    const int index = LANES * get_global_id(0);
    if (index >= count) return;
    int image = index;
    const int channel = peel(&image, channels);
    const int x = peel(&image, out_width), y = peel(&image, out_height);
    const int2 columns = vload2(x, column_taps);

    float across[2][LANES];
    _Pragma("unroll") for (int i = 0; i < 2; ++i) {
        const int row = (image * height + row_taps[2 * y + i]) * width;
        input_value left[LANES], right[LANES];
        LOAD_LANES(left, input, (row + columns.x) * channels.value + channel);
        LOAD_LANES(right, input, (row + columns.y) * channels.value + channel);
        EACH_LANE across[i][lane] =
            between(REAL(input, left[lane]), REAL(input, right[lane]), column_weights[x]);
    }

    output_value results[LANES];
    EACH_LANE results[lane] =
        STORED(output, between(across[0][lane], across[1][lane], row_weights[y]));
    STORE_LANES(output, index, results);
}
