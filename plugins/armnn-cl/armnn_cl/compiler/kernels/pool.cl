// Pooling of channels-last images. Windows and padding may be far larger than the image, so their
// positions take 64 bits.

// How many cells of a window that begins at `start` lie before `edge`.
INLINE long cells_before(long edge, long start, long taps, long dilation) {
    const long distance = max(edge - start, 0L);
    return min(dilation == 1 ? distance : (distance + dilation - 1) / dilation, taps);
}

// A window along one axis: the cells that count, the first in the image, and how many lie there.
typedef struct {
    long counted;
    int first, cells;
} span;

INLINE span span_of(long start, int size, long taps, long dilation, long before, long after) {
#define BEFORE(edge) cells_before(edge, start, taps, dilation)
    const long skipped = BEFORE(0), cells = BEFORE(size) - skipped;
    const span found = {BEFORE(size + after) - BEFORE(-before),
                        cells ? (int)(start + skipped * dilation) : 0, (int)cells};
    return found;
}
#define SPAN(axis, size)                                                                 \
    span_of((long)axis * stride_##axis - pad_##axis, size, taps_##axis, dilation_##axis, \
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
        const int first = (image * height + rows.first + i * dilation_y) * width + columns.first;
        for (int j = 0; j < columns.cells; ++j) {
            input_value cell[LANES];
            LOAD_LANES(cell, input, (first + j * dilation_x) * channels.value + channel);
            EACH_LANE fold(FORWARD, &totals[lane], &lost[lane], cell[lane]);
        }
    }

    const long counted = max(rows.counted * columns.counted, 1L);
    output_value results[LANES];
    EACH_LANE results[lane] = folded(FORWARD, totals[lane], counted);
    STORE_LANES(output, index, results);
}
