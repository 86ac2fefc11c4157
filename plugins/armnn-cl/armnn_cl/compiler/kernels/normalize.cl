// Each line rescaled by its own statistics. Later passes over a line find it in the cache.

#define ELEMENT LOAD_REAL(input, INDEX(line, position))
#define SET_ELEMENT(real) STORE_REAL(output, INDEX(line, position), real)

INLINE float squared(float x) { return x * x; }

#if defined(IN_QUADS)
// Layer or RMS normalization of floats. Here a line's positions are quads of elements.
#define LOADED_QUAD LOAD4(input, 4 * INDEX(line, position))
INLINE float sum_of(float4 four) { return (four.x + four.y) + (four.z + four.w); }
INLINE float energy_of(float4 four) { return sum_of(four * four); }

KERNEL(normalize_lines) {
    TEAM_MEMORY(float);
    const line_t line = own_line(FORWARD);
#ifdef SHARE
    float4 held[SHARE];
    EACH_POSITION(line) held[own] = LOADED_QUAD;
#define QUAD held[own]
#else
#define QUAD LOADED_QUAD
#endif
#ifdef beta_t
    LINE_SUM(total, line, sum_of(QUAD));
    const float mean = rounded_quotient(total, 4 * line_length);
#else
    const float mean = 0;
#endif
    LINE_SUM(energy, line, energy_of(QUAD - mean));
    const float factor = rsqrt(energy / (4 * line_length) + epsilon);
    EACH_POSITION(line) {
        float4 quad = (QUAD - mean) * factor * LOAD4(gamma, 4 * position);
#ifdef beta_t
        quad += LOAD4(beta, 4 * position);
#endif
        STORE4(output, 4 * INDEX(line, position), quad);
    }
}

#elif defined(SOFTMAX)
KERNEL(normalize_lines) {
    TEAM_MEMORY(float);
    const line_t line = own_line(FORWARD);
    // fmax drops a NaN, but the sum then spreads it.
    float peak = -INFINITY;
    EACH_POSITION(line) peak = fmax(peak, ELEMENT * beta);
    ACROSS_TEAM(line, peak, fmax);
    LINE_SUM(total, line, exp(ELEMENT * beta - peak));
    const float log_total = log(total);
    EACH_POSITION(line) {
        const float below_peak = ELEMENT * beta - peak;
        SET_ELEMENT(logarithmic ? below_peak - log_total : exp(below_peak) / total);
    }
}

#elif defined(LAYER_NORMALIZATION)
KERNEL(normalize_lines) {
    TEAM_MEMORY(float);
    const line_t line = own_line(FORWARD);
    LINE_SUM(total, line, ELEMENT);
    const float mean = rounded_quotient(total, line_length);
    LINE_SUM(energy, line, squared(ELEMENT - mean));
    const float factor = rsqrt(energy / line_length + epsilon);
    EACH_POSITION(line) {
        const float standard = (ELEMENT - mean) * factor;
        SET_ELEMENT(standard * LOAD_REAL(gamma, position) + LOAD_REAL(beta, position));
    }
}

#elif defined(RMS_NORMALIZATION)
KERNEL(normalize_lines) {
    TEAM_MEMORY(float);
    const line_t line = own_line(FORWARD);
    LINE_SUM(energy, line, squared(ELEMENT));
    const float factor = rsqrt(energy / line_length + epsilon);
    EACH_POSITION(line) SET_ELEMENT(ELEMENT * factor * LOAD(gamma, position));
}

#elif defined(L2_NORMALIZATION)
KERNEL(normalize_lines) {
    TEAM_MEMORY(float);
    const line_t line = own_line(FORWARD);
    LINE_SUM(energy, line, squared(ELEMENT));
    const float norm = GREATER_OF(sqrt(energy), epsilon);
    EACH_POSITION(line) SET_ELEMENT(ELEMENT / norm);
}
#endif
