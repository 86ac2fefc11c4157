// Pooling of channels-last images.

// How many cells of a window that begins at `start` lie before `edge`.
INLINE int cells_before(int edge, int start, int taps, divisor dilation) {
    return min(divide(max(edge - start, 0) + dilation.value - 1, dilation), taps);
}

// Along one axis: the window's first cell in the image, how many it has there, and how many count.
typedef struct {
    int first, cells, counted;
} span;

INLINE span span_of(int start, int size, int taps, divisor dilation, int before, int after) {
#define BEFORE(edge) cells_before(edge, start, taps, dilation)
    const int skipped = BEFORE(0);
    const span found = {start + skipped * dilation.value, BEFORE(size) - skipped,
                        BEFORE(size + after) - BEFORE(-before)};
    return found;
}
#define SPAN(axis, size)                                                           \
    span_of(axis * stride_##axis - pad_##axis, size, taps_##axis, dilation_##axis, \
            counted_before_##axis, counted_after_##axis)

KERNEL(pool) {
    const int index = LANES * get_global_id(0);
    if (index >= count) return;
    int image = index;
    const int channel = peel(&image, channels);
    const int x = peel(&image, out_width), y = peel(&image, out_height);
    const span rows = SPAN(y, height), columns = SPAN(x, width);

    total_t totals[LANES];
    float lost[LANES];
    EACH_LANE totals[lane] = identity, lost[lane] = 0;
    for (int i = 0; i < rows.cells; ++i) {
        const int first = (image * height + rows.first + i * dilation_y.value) * width + columns.first;
        for (int j = 0; j < columns.cells; ++j) {
            input_value cell[LANES];
            LOAD_LANES(cell, input, (first + j * dilation_x.value) * channels.value + channel);
            EACH_LANE fold(FORWARD, &totals[lane], &lost[lane], cell[lane]);
        }
    }

    const long counted = max((long)rows.counted * columns.counted, 1L);
    output_value results[LANES];
    EACH_LANE results[lane] = folded(FORWARD, totals[lane], counted);
    STORE_LANES(output, index, results);
}
