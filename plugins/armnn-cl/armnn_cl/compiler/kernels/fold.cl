// Many elements of `input` folded into one of `output`, by the FUNCTION that folds.py names.

#define SUM 1
#define PRODUCT 2
#define MAX 3
#define MIN 4

INLINE total_t combined(total_t a, total_t b) {
#if FUNCTION == MAX
    return GREATER_OF(a, b);
#elif FUNCTION == MIN
    return LESSER_OF(a, b);
#elif FUNCTION == SUM
    return (wrapping_t)a + (wrapping_t)b;
#else
    return (wrapping_t)a * (wrapping_t)b;
#endif
}

// Takes one more element. Only sums of floats use `lost`.
INLINE void fold(PARAMETERS, total_t *total, float *lost, input_value element) {
#if FUNCTION == SUM && input_is_float
    add_compensated(total, lost, element);
#elif DEQUANTIZES
    *total += element - input_zero_point;
#else
    *total = combined(*total, element);
#endif
}

// A sum is divided by `cells`. For a quantized one, the scale is, as in the core's sum_scales.
INLINE output_value folded(PARAMETERS, total_t total, long cells) {
#if QUANTIZES
    const float factor = rounded_quotient(sum_scale, convert_float(cells));
    return QUANTIZED(output_t, convert_float(total) * factor, output_zero_point);
#elif FUNCTION == SUM && output_is_float
    return rounded_quotient(total, convert_float(cells));
#elif FUNCTION == SUM
    return cells ? total / (total_t)cells : 0;
#else
    return total;
#endif
}
