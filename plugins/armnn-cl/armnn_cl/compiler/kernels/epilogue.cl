// From sums to output elements: bias, requantization, clamp, then the fused elementwise chain.
//
// The output is [row][group][group_channels]. Per-channel constants are [group][columns], where
// columns is group_channels rounded up to four. whole_quads says that no rounding was needed.
// With ALIKE_CHANNELS, one quad of each constant serves all columns.
// A chain defines APPLY_CHAIN, and EACH_WHOLE_OPERAND for its buffers of the output's shape.

#define output4 JOIN(output_value, 4)

// Four elements of a buffer from index i, of which only the first `count` need exist.
#define LOAD_QUAD(x, i, count)                                                       \
    (whole_quads ? LOAD4(x, i)                                                       \
                 : (JOIN(x##_value, 4))(LOAD(x, i), LOAD(x, i + min(1, count - 1)), \
                                        LOAD(x, i + min(2, count - 1)),              \
                                        LOAD(x, i + min(3, count - 1))))

// Not fmin and fmax, which would turn a NaN into a bound.
INLINE float4 clamped(float4 sums, float low, float high) {
    sums = select(sums, (float4)low, sums < low);
    return select(sums, (float4)high, sums > high);
}

// The result and the bounds are steps from the output's zero point.
INLINE int4 requantized(sum4 sums, float4 factors, float low, float high) {
    return convert_int4(clamp(rint(convert_float4(sums) * factors), low, high));
}

// The four channels from `column`, a multiple of four.
INLINE output4 finished(PARAMETERS, sum4 sums, int row, int group, int column) {
    const int slot = ALIKE_CHANNELS ? 0 : group * columns + column;
    const int channel = group * group_channels + column;
    const int index = row * out_channels + channel;
    const int count = group_channels - column;
    sums += LOAD4(bias, slot);

#if bias_is_float
    const float4 result = clamped(sums, lowest, highest);
#elif defined(scales_t)
    const int4 result = requantized(sums, LOAD4(scales, slot), lowest, highest) + output_zero_point;
#else
    const int4 result = convert_int4(sums);
#endif

#ifdef APPLY_CHAIN
    output4 quad;
    APPLY_CHAIN(quad, result, index, channel, count)
    return quad;
#else
    return JOIN(convert_, output4)(result);
#endif
}

INLINE void finish(PARAMETERS, sum4 sums, int row, int group, int column) {
    const output4 quad = finished(FORWARD, sums, row, group, column);
    const int index = row * out_channels + group * group_channels + column;
    const int count = group_channels - column;
    if (whole_quads) {
        STORE4(output, index, quad);
    } else {
        STORE(output, index, quad.x);
        if (count > 1) STORE(output, index + 1, quad.y);
        if (count > 2) STORE(output, index + 2, quad.z);
        if (count > 3) STORE(output, index + 3, quad.w);
    }
}
