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

// A sum is multiplied by its factor to quantize it, and otherwise divided by it.
INLINE output_value folded(PARAMETERS, total_t total, factor_t own_factor) {
#if QUANTIZES
    return QUANTIZED(output_t, convert_float(total) * own_factor, output_zero_point);
#elif FUNCTION == SUM && output_is_float
    return rounded_quotient(total, own_factor);
#elif FUNCTION == SUM
    return own_factor ? total / own_factor : 0;
#else
    return total;
#endif
}
