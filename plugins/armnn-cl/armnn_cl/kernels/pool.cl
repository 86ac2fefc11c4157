// Pooling of channels-last images. For each output row and column, `row_spans` and `column_spans`
// hold the first of the window's cells that lie in the image, and their number. `factors` has one
// entry for each output pixel of an image.

KERNEL(pool) {
    const int index = LANES * get_global_id(0);
    if (index >= count) return;
    int image = index;
    const int channel = peel(&image, channels);
    const int x = peel(&image, out_width), y = peel(&image, out_height);
    const int2 rows = vload2(y, row_spans), columns = vload2(x, column_spans);

    total_t totals[LANES];
    float lost[LANES];
    EACH_LANE totals[lane] = identity, lost[lane] = 0;
    for (int i = 0; i < rows.y; ++i) {
        const int first = (image * height + rows.x + i * row_dilation) * width + columns.x;
        for (int j = 0; j < columns.y; ++j) {
            input_value cell[LANES];
            LOAD_LANES(cell, input, (first + j * column_dilation) * channels.value + channel);
            EACH_LANE fold(FORWARD, &totals[lane], &lost[lane], cell[lane]);
        }
    }

    output_value results[LANES];
    EACH_LANE results[lane] = folded(FORWARD, totals[lane], factors[y * out_width.value + x]);
    STORE_LANES(output, index, results);
}
