// The start of every program. Before it, source.py defines
//   PARAMETERS     the launch's buffers and values, as a parameter list
//   FORWARD        their names, to call a helper that is declared with PARAMETERS
// and for each buffer x
//   x_t            the type in memory
//   x_value        the type in registers: float for half, else the same
//   x_is_float     1 for float and half
// It also writes the kernel's opening in the place of KERNEL(name), where the same names are in scope.

// Integer layers must give the same bits everywhere. Write fma or mad where fusing is wanted.
#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

// Element i of a buffer, as x_value. LOAD4 and STORE4 take four, from a multiple of four.
#define LOAD(x, i) JOIN(LOAD_, x##_access)(x, i)
#define STORE(x, i, v) JOIN(STORE_, x##_access)(x, i, v)
#define LOAD4(x, i) JOIN(LOAD4_, x##_access)(x, i, JOIN(x##_value, 4))
#define STORE4(x, i, v) JOIN(STORE4_, x##_access)(x, i, JOIN(x##_value, 4), v)

#define LOAD_PLAIN(x, i) ((x)[i])
#define STORE_PLAIN(x, i, v) ((x)[i] = (v))
#define LOAD4_PLAIN(x, i, vector) (*(__global const vector *)((x) + (i)))
#define STORE4_PLAIN(x, i, vector, v) (*(__global vector *)((x) + (i)) = (v))

#define LOAD_HALF(x, i) vload_half(i, x)
#define STORE_HALF(x, i, v) vstore_half_rte((float)(v), i, x)
#define LOAD4_HALF(x, i, vector) load_four_halves((x) + (i))
#define STORE4_HALF(x, i, vector, v) store_four_halves((x) + (i), v)

// Going through a uint2 makes these one 8-byte access on drivers that split vloada_half4.
INLINE float4 load_four_halves(__global const half *from) {
    const uint2 bits = *(__global const uint2 *)from;
    return vload_half4(0, (const half *)&bits);
}

INLINE void store_four_halves(__global half *to, float4 four) {
    uint2 bits;
    vstore_half4_rte(four, 0, (half *)&bits);
    *(__global uint2 *)to = bits;
}

INLINE void store_eight_halves(__global half *to, float4 low, float4 high) {
    uint4 bits;
    vstore_half8_rte((float8)(low, high), 0, (half *)&bits);
    *(__global uint4 *)to = bits;
}

// Division by a launch's Divisor, exact for 0 <= n < 2^31. GPUs have no integer divider.
typedef struct {
    int value;
    uint magic, shift;
} divisor;

INLINE int divide(int n, divisor by) {
    return (mul_hi((uint)n, by.magic) + (uint)n) >> by.shift;
}

// Returns *n % by.value, and leaves the quotient in *n.
INLINE int peel(int *n, divisor by) {
    const int whole = *n;
    *n = divide(whole, by);
    return whole - *n * by.value;
}
