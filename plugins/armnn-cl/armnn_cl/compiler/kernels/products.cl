// Sums of products, in the arithmetic that the macro ARITHMETIC names. A word is the 32 bits that
// one multiplication takes from each side; it holds LANES elements.
//
// Integer inputs keep their zero point: padding is filled with it, and the host takes its share
// of each sum out of the bias.

#define FLOAT 1       // float or half in memory, float products
#define HALF_PAIRS 2  // two halves to a word, for tensor cores
#define BYTES 3       // four 8-bit integers to a word, 32-bit sums
#define INTEGER 4     // one integer to a word, 32-bit sums
#define WIDE 5        // one integer to a word, 64-bit sums

#if ARITHMETIC == FLOAT
#define LANES 1
#define word float
#define sum_t float
#elif ARITHMETIC == HALF_PAIRS
#define LANES 2
#define word int
#define sum_t float
#else
#define LANES (ARITHMETIC == BYTES ? 4 : 1)
#define word int
#if ARITHMETIC == WIDE
#define sum_t long
#else
#define sum_t int
#endif
#endif

#define word4 JOIN(word, 4)
#define sum4 JOIN(sum_t, 4)
#define to_word4 JOIN(convert_, word4)
#define UNROLL _Pragma("unroll")

#if ARITHMETIC == BYTES
#if defined(DOT_PTX)
INLINE int dot_bytes(int a, int b, int sum) {
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#elif defined(DOT_ARM)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define dot_bytes(a, b, sum) (arm_dot(as_char4(a), as_char4(b)) + (sum))
#elif defined(DOT_KHRONOS)
#define dot_bytes(a, b, sum) (dot_4x8packed_ss_int(as_uint(a), as_uint(b)) + (sum))
#endif
#endif

INLINE sum4 multiply_lanes(word4 a, word4 b, sum4 sums) {
#if ARITHMETIC == FLOAT
#pragma OPENCL FP_CONTRACT ON
    return a * b + sums;
#else
    return JOIN(convert_, sum4)(a) * JOIN(convert_, sum4)(b) + sums;
#endif
}

// As multiply_lanes, but in BYTES each product is a dot product of four.
INLINE sum4 multiply_add(word4 a, word4 b, sum4 sums) {
#if ARITHMETIC != BYTES
    return multiply_lanes(a, b, sums);
#elif defined(DOT_PTX) || defined(dot_bytes)
    return (int4)(dot_bytes(a.x, b.x, sums.x), dot_bytes(a.y, b.y, sums.y),
                  dot_bytes(a.z, b.z, sums.z), dot_bytes(a.w, b.w, sums.w));
#else
    UNROLL for (int shift = 0; shift < 32; shift += 8)
        sums += ((a << shift) >> 24) * ((b << shift) >> 24);
    return sums;
#endif
}
