// Reading and writing elements: several at once, and as the real numbers that they stand for.

// A work item takes LANES adjacent elements, 1 or 4, from a multiple of LANES. `lanes` is an array.
#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; ++lane)
#if LANES == 4
#define LOAD_LANES(lanes, x, i) vstore4(LOAD4(x, i), 0, lanes)
#define STORE_LANES(x, i, lanes) STORE4(x, i, vload4(0, lanes))
#else
#define LOAD_LANES(lanes, x, i) (lanes[0] = LOAD(x, i))
#define STORE_LANES(x, i, lanes) STORE(x, i, lanes[0])
#endif

// Between a float and an element of the buffer x, which holds floats or quantized values.
#define REAL(x, element) JOIN(REAL_, x##_is_float)(x, element)
#define REAL_1(x, element) (element)
#define REAL_0(x, element) (convert_float((element) - x##_zero_point) * x##_scale)
#define STORED(x, real) JOIN(STORED_, x##_is_float)(x, real)
#define STORED_1(x, real) (real)
#define STORED_0(x, real) QUANTIZED(x##_t, (real) * x##_reciprocal, x##_zero_point)

#define LOAD_REAL(x, i) REAL(x, LOAD(x, i))
#define STORE_REAL(x, i, real) STORE(x, i, STORED(x, real))
