// What GpuAcc's file of this name does with NVIDIA's instructions, for any device. Copies and
// products are done at once, so this checks a kernel's layouts and not its waiting.

#undef UNROLL  // PoCL takes a minute to build the unrolled kernel.
#define UNROLL _Pragma("unroll 1")

#define ROW_BYTES 128
#define DECLARE_TILES(address, bytes)   \
    __local int4 emulated[(bytes) / 16]; \
    const uint address = 0
#define STORE_VECTOR(to, v) emulated[(to) / 16] = v
#define START_COPY(to, from, exists) STORE_VECTOR(to, ((exists) ? *(__global const int4 *)(from) : (int4)0))
#define PREFETCH(from)
#define END_BATCH_OF_COPIES()
#define AWAIT_COPIES(pending)
#define AWAIT_PRODUCTS()

float product_of_rows(__local const int4 *left, int row, __local const int4 *right, int column) {
    float sum = 0;
    for (int v = 0; v < 8; ++v) {
        const float8 a = vload_half8(8 * row + (v ^ row % 8), (__local const half *)left);
        const float8 b = vload_half8(8 * column + (v ^ column % 8), (__local const half *)right);
        sum += dot(a.lo, b.lo) + dot(a.hi, b.hi);
    }
    return sum;
}

#define START_PRODUCTS(left, right)                                                                \
    _Pragma("unroll 1") for (int i = 0, own = get_local_id(0) % 128; i < TILE_COLUMNS / 2; ++i)    \
        sums[i] += product_of_rows(emulated + (left) / 16, own / 32 * 16 + own % 32 / 4 + i / 2 % 2 * 8, \
                                   emulated + (right) / 16, i / 4 * 8 + own % 4 * 2 + i % 2)
