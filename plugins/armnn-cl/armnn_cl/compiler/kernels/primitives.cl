// Scalar arithmetic that OpenCL lacks, or leaves to the device.

#ifndef GREATER_OF  // Each formula of a program comes with this file.

// Not fmax and fmin, which drop a NaN.
#define GREATER_OF(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define LESSER_OF(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

// a / b, correctly rounded; OpenCL's own may be 2.5 units off, and many GPUs offer no better.
// One correction leaves two neighbours to choose from, and their residuals are exact.
INLINE float rounded_quotient(float a, float b) {
    const float rough = a / b;
    const float close = rough + fma(-rough, b, a) / b;
    const float residual = fma(-close, b, a);
    const float other = as_float(as_int(close) + ((residual > 0) == (a > 0) ? 1 : -1));
    const float best = fabs(fma(-other, b, a)) < fabs(residual) ? other : close;
    return isnormal(rough) && isnormal(close) && fabs(a) > 0x1p-100f ? best : rough;
}

// Far from 0, some drivers' tanh stops short of 1, and 1 + tanh(x) then fails to vanish.
INLINE float saturating_tanh(float x) { return fabs(x) > 10 ? copysign(1.0f, x) : tanh(x); }

// Within 2e-6 of erf(x) on NVIDIA's GPUs, in half the instructions. The polynomial is fitted to
// log2(erfc(x)) / x. The subtraction cancels near 0, so only 1 + erf(x), as in GELU, may use it.
INLINE float rough_erf(float x) {
    const float size = fabs(x);
    float slope = fma(-0.0027734444f, size, 0.02904612f);
    slope = fma(fma(fma(slope, size, -0.14812835f), size, -0.91868369f), size, -1.627879f);
    return copysign(1 - native_exp2(slope * size), x);
}

INLINE float rounded_to_half(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
}

// The nearest whole number, ties to even, kept within `reach`. NaN gives 0.
INLINE float whole_steps(float x, float reach) {
    return isnan(x) ? 0.0f : clamp(rint(x), -reach, reach);
}

// clip(round_half_even(x) + zero_point), for a type of up to 32 bits.
#define SATURATED(type) JOIN(JOIN(convert_, type), _sat)
#define QUANTIZED(type, x, zero_point)                                               \
    (sizeof(type) < 4 ? SATURATED(type)((int)whole_steps(x, 0x1p17f) + (zero_point)) \
                      : SATURATED(type)((long)whole_steps(x, 0x1p33f) + (zero_point)))

// Kahan's summation: `lost` carries what rounding took from `sum`, so length costs no accuracy.
INLINE void add_compensated(float *sum, float *lost, float x) {
    const float addend = x + *lost, total = *sum + addend;
    *lost = isfinite(total) ? addend - (total - *sum) : 0.0f;
    *sum = total;
}
#endif
