// Depthwise convolution. A work item makes four channels of ITEM_ROWS by ITEM_COLUMNS pixels.
// `weights` is [taps_y][taps_x][columns].
//
// Where the window is a constant and its loops are unrolled, loads of the same pixel are the same
// expression, so the compiler makes each once.

INLINE word4 load_pixel(PARAMETERS, int image, int y, int x, int column) {
    const bool inside = ((uint)y < (uint)height) & ((uint)x < (uint)width);
    const int pixel = inside ? ((image * height + y) * width + x) * channels : 0;
    word4 loaded;
    if (vector_loads) {
        loaded = to_word4(LOAD4(input, pixel + column));
    } else {
#define LANE(n) LOAD(input, pixel + divide(min(column + n, out_channels - 1), multiplier))
        loaded = (word4)(LANE(0), LANE(1), LANE(2), LANE(3));
    }
    return inside ? loaded : (word4)padding;
}

INLINE void make_pixels(PARAMETERS, int image, int out_y, int out_x, int column) {
    const int top = out_y * stride_y - pad_y, left = out_x * stride_x - pad_x;

    sum4 sums[ITEM_ROWS * ITEM_COLUMNS];
    UNROLL for (int s = 0; s < ITEM_ROWS * ITEM_COLUMNS; ++s) sums[s] = 0;
    EACH_TAP_ROW for (int tap_y = 0; tap_y < taps_y; ++tap_y) {
        EACH_TAP for (int tap_x = 0; tap_x < taps_x; ++tap_x) {
            const word4 weight = to_word4(LOAD4(weights, (tap_y * taps_x + tap_x) * columns + column));
            UNROLL for (int s = 0; s < ITEM_ROWS * ITEM_COLUMNS; ++s) {
                const int y = top + (s / ITEM_COLUMNS * stride_y + tap_y * dilation_y);
                const int x = left + (s % ITEM_COLUMNS * stride_x + tap_x * dilation_x);
                sums[s] = multiply_add(load_pixel(FORWARD, image, y, x, column), weight, sums[s]);
            }
        }
    }

    EACH_SUM for (int s = 0; s < ITEM_ROWS * ITEM_COLUMNS; ++s) {
        const int y = out_y + s / ITEM_COLUMNS, x = out_x + s % ITEM_COLUMNS;
        if (y < out_height && x < out_width)
            finish(FORWARD, sums[s], (image * out_height + y) * out_width + x, 0, column);
    }
}

#ifdef partials_t
// A work-group is [PART_PIXELS][TILE_QUADS], and an item makes one pixel. The group also adds up
// its pixels in partials[image][parts][columns], from which excite.cl takes the image's mean.
KERNEL(depthwise) {
    __local float4 shares[PART_PIXELS * TILE_QUADS];
    const int item = get_local_id(0);
    int image = get_group_id(0);
    const int first_column = 4 * TILE_QUADS * peel(&image, tiles), part = peel(&image, parts);
    const int column = first_column + 4 * (item % TILE_QUADS);
    const int pixel = part * PART_PIXELS + item / TILE_QUADS, pixels = out_height * out_width;
    float4 own = 0;
    if (pixel < pixels && column < columns) {
        const int out_y = divide(pixel, items_across);
        make_pixels(FORWARD, image, out_y, pixel - out_y * out_width, column);
        own = LOAD4(output, (image * pixels + pixel) * columns + column);
    }
    shares[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < 4 * TILE_QUADS && first_column + item < columns) {
        float sum = 0;
        UNROLL for (int p = 0; p < PART_PIXELS; ++p)
            sum += ((__local const float *)shares)[4 * TILE_QUADS * p + item];
        partials[(image * parts.value + part) * columns + first_column + item] = sum;
    }
}
#else
KERNEL(depthwise) {
    int image = get_global_id(0);
    if (image >= items) return;
    const int column = 4 * peel(&image, quads);
    const int out_x = ITEM_COLUMNS * peel(&image, items_across);
    const int out_y = ITEM_ROWS * peel(&image, items_down);
    make_pixels(FORWARD, image, out_y, out_x, column);
}
#endif
