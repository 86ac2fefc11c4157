// A depthwise convolution as the left matrix of the 1x1 convolution that follows it. Each
// work-group makes its own rows in local memory, which repeats a little work and saves a launch.
//
// The tile is [tile_rows][vectors]. `input` is the depthwise layer's; its other arguments are those
// of depthwise.cl and epilogue.cl, with the prefix feed_.

// Four channels of one output pixel, finished.
INLINE word4 feed_quad(PARAMETERS, int row, int channel) {
    int image = min(row, rows - 1);
    const int left = peel(&image, out_width) * feed_stride_x - feed_pad_x;
    const int top = peel(&image, out_height) * feed_stride_y - feed_pad_y;
    sum4 sums = LOAD4(feed_bias, channel);
    UNROLL for (int tap_y = 0; tap_y < feed_taps_y; ++tap_y) {
        UNROLL for (int tap_x = 0; tap_x < feed_taps_x; ++tap_x) {
            const int y = top + tap_y * feed_dilation_y, x = left + tap_x * feed_dilation_x;
            const bool inside = ((uint)y < (uint)feed_height) & ((uint)x < (uint)feed_width);
            const int pixel = inside ? (image * feed_height + y) * feed_width + x : 0;
            const word4 loaded = to_word4(LOAD4(input, pixel * run + channel));
            const int weight = (tap_y * feed_taps_x + tap_x) * run + channel;
            sums = multiply_lanes(inside ? loaded : (word4)feed_padding,
                                  to_word4(LOAD4(feed_weights, weight)), sums);
        }
    }
#if ARITHMETIC == FLOAT
    return clamped(sums, feed_lowest, feed_highest);
#else
    return requantized(sums, LOAD4(feed_scales, channel), feed_lowest, feed_highest) +
           feed_output_zero_point;
#endif
}

INLINE void feed(PARAMETERS, __local word4 *left_tile, int first_row, int tile_rows) {
    for (int quad = get_local_id(0); quad < tile_rows * feed_quads.value; quad += GROUP_SIZE) {
        int row = quad;
        // Channels that only pad a vector repeat the last ones. Their weights count for nothing.
        const int channel = min(4 * peel(&row, feed_quads), run - 4);
        const word4 made = feed_quad(FORWARD, first_row + row, channel);
#if ARITHMETIC == FLOAT
        left_tile[quad] = made;
#else
        ((__local int *)left_tile)[quad] = as_int(convert_uchar4(made));
#endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
