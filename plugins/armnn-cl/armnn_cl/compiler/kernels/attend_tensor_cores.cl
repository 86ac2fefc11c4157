// Attention on the tensor cores of NVIDIA GPUs, for float16 heads whose depths are multiples of 16.
//
// Each of WARPS warps has 16 * BLOCKS queries, and takes 64 keys at a time. Of each 16 by 8 block of
// scores or sums, a lane holds two neighbouring columns of row lane / 4, then of the row eight
// below. Two blocks of scores are thus the left operand of the product with the values.

#define GROUP_SIZE (32 * WARPS)
#define EACH_BLOCK UNROLL for (int b = 0; b < BLOCKS; ++b)

INLINE uint half_pair(float low, float high) {
    uint pair;
    __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

#define MATRICES(name, shape)                                                                  \
    INLINE uint4 name(__local const uint4 *row) {                                              \
        uint a, b, c, d;                                                                       \
        __asm__ volatile("ldmatrix.sync.aligned." shape ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                         : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                  \
                         : "r"((uint)(size_t)row)                                              \
                         : "memory");                                                          \
        return (uint4)(a, b, c, d);                                                            \
    }
MATRICES(load_matrices, "m8n8.x4")
MATRICES(load_transposed, "m8n8.x4.trans")

INLINE float4 multiply_blocks(uint4 left, uint2 right, float4 sums) {
    float a = sums.x, b = sums.y, c = sums.z, d = sums.w;
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(a), "+f"(b), "+f"(c), "+f"(d)
                     : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x),
                       "r"(right.y));
    return (float4)(a, b, c, d);
}

// The value of the lane whose number differs in the bits of `mask`.
INLINE float exchanged(float own, int mask) {
    float other;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(own), "r"(mask));
    return other;
}
#define EXCHANGED(two, mask) (float2)(exchanged(two.x, mask), exchanged(two.y, mask))

INLINE float quick_exp(float x) {
    float power;
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * M_LOG2E_F));
    return power;
}

INLINE void start_copy(__local uint4 *to, __global const void *from) {
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((uint)(size_t)to), "l"(from)
                     : "memory");
}

// The past may be float32, so it passes through registers.
#ifdef past_keys_t
#define FETCH_PAST(to, source, width, key, vector)                                               \
    if (IS_PAST(t, key)) {                                                                  \
        const float4 low = QUAD(past_##source, width, PAST_ROW(t, key), 2 * vector);             \
        const float4 high = QUAD(past_##source, width, PAST_ROW(t, key), 2 * vector + 1);        \
        *(to) = (uint4)(half_pair(low.x, low.y), half_pair(low.z, low.w),                   \
                        half_pair(high.x, high.y), half_pair(high.z, high.w));              \
    } else
#else
#define FETCH_PAST(to, source, width, key, vector)
#endif

#define FETCH(to, source, width, first_key)                                     \
    UNROLL for (int i = 0; i < 8 * width / GROUP_SIZE; ++i) {              \
        const uint at = item + i * GROUP_SIZE;                             \
        const int row = at / (width / 8), vector = at % (width / 8);       \
        const int key = first_key + row;                                   \
        FETCH_PAST(&to[row][vector], source, width, key, vector)                \
        start_copy(&to[row][vector], source + NEW_ROW(t, key) * width + 8 * vector); \
    }

INLINE void finish_fetching(void) {
    __asm__ volatile("cp.async.wait_all;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
}

#define SCORE_ALL(scoring)                                                        \
    EACH_BLOCK UNROLL for (int n = 0; n < 8; ++n) {                               \
        const int query = top + 16 * b, key = tile + 8 * n + 2 * (lane % 4);      \
        const float4 own = scores[b][n];                                          \
        scores[b][n] = (float4)(scoring(FORWARD, t, query, key, own.x),           \
                                scoring(FORWARD, t, query, key + 1, own.y),       \
                                scoring(FORWARD, t, query + 8, key, own.z),       \
                                scoring(FORWARD, t, query + 8, key + 1, own.w));  \
    }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(attend_tensor_cores) {
    // The spare vector puts neighbouring rows in different banks.
    __local uint4 key_tile[64][DEPTH / 8 + 1], value_tile[64][VALUE_DEPTH / 8 + 1];
    const uint item = get_local_id(0), lane = item % 32;
    const task_t t = own_task(FORWARD, 16 * BLOCKS * WARPS);
    const int top = t.first + item / 32 * 16 * BLOCKS + lane / 4;
    if (t.begin < t.end) FETCH(key_tile, keys, DEPTH, t.begin)

    uint4 left[BLOCKS][DEPTH / 16];
    float4 sums[BLOCKS][VALUE_DEPTH / 8];
    float2 peaks[BLOCKS], totals[BLOCKS];
    EACH_BLOCK {
#define PAIRS(query) ((__global const uint *)(queries + QUERY_ROW(t, query) * DEPTH) + lane % 4)
        __global const uint *upper = PAIRS(top + 16 * b), *lower = PAIRS(top + 16 * b + 8);
        UNROLL for (int k = 0; k < DEPTH / 16; ++k)
            left[b][k] = (uint4)(upper[8 * k], lower[8 * k], upper[8 * k + 4], lower[8 * k + 4]);
        UNROLL for (int n = 0; n < VALUE_DEPTH / 8; ++n) sums[b][n] = 0;
        peaks[b] = -INFINITY, totals[b] = 0;
    }

    for (int tile = t.begin; tile < t.end; tile += 64) {
        finish_fetching();
        FETCH(value_tile, values, VALUE_DEPTH, tile)
        float4 scores[BLOCKS][8];
        EACH_BLOCK UNROLL for (int n = 0; n < 8; ++n) scores[b][n] = 0;
        UNROLL for (int k = 0; k < DEPTH / 16; ++k)
            UNROLL for (int n = 0; n < 8; n += 2) {
                const uint4 right =
                    load_matrices(&key_tile[8 * n + lane / 16 * 8 + lane % 8][2 * k + lane / 8 % 2]);
                EACH_BLOCK {
                    scores[b][n] = multiply_blocks(left[b][k], right.lo, scores[b][n]);
                    scores[b][n + 1] = multiply_blocks(left[b][k], right.hi, scores[b][n + 1]);
                }
            }
        finish_fetching();
        if (tile + 64 < t.end) FETCH(key_tile, keys, DEPTH, tile + 64)

        if (sees_all(FORWARD, t, tile + 64)) {
            SCORE_ALL(visible_score)
        } else {
            SCORE_ALL(score_of)
        }
        uint4 powers[BLOCKS][4];
        EACH_BLOCK {
            float2 peak = peaks[b];
            UNROLL for (int n = 0; n < 8; ++n)
                peak = fmax(peak, fmax(scores[b][n].even, scores[b][n].odd));
            peak = fmax(peak, EXCHANGED(peak, 1));
            peak = fmax(peak, EXCHANGED(peak, 2));
            const float2 base = (float2)(base_of(peak.x), base_of(peak.y)), drop = peaks[b] - base;
            const float2 fade = (float2)(quick_exp(drop.x), quick_exp(drop.y));
            peaks[b] = peak;
            totals[b] *= fade;
            UNROLL for (int n = 0; n < VALUE_DEPTH / 8; ++n) sums[b][n] *= fade.xxyy;
            UNROLL for (int n = 0; n < 8; ++n) {
                const float4 x = scores[b][n] - base.xxyy;
                const float4 own =
                    (float4)(quick_exp(x.x), quick_exp(x.y), quick_exp(x.z), quick_exp(x.w));
                totals[b] += own.even + own.odd;
                const uint2 pairs = (uint2)(half_pair(own.x, own.y), half_pair(own.z, own.w));
                if (n % 2) powers[b][n / 2].hi = pairs;
                else powers[b][n / 2].lo = pairs;
            }
        }
        UNROLL for (int k = 0; k < 4; ++k)
            UNROLL for (int n = 0; n < VALUE_DEPTH / 8; n += 2) {
                const uint4 right = load_transposed(&value_tile[16 * k + lane % 16][n + lane / 16]);
                EACH_BLOCK {
                    sums[b][n] = multiply_blocks(powers[b][k], right.lo, sums[b][n]);
                    sums[b][n + 1] = multiply_blocks(powers[b][k], right.hi, sums[b][n + 1]);
                }
            }
    }

    EACH_BLOCK {
        float2 total = totals[b];
        total += EXCHANGED(total, 1);
        total += EXCHANGED(total, 2);
        const float2 factor = 1 / total;
        UNROLL for (int down = 0; down < 2; ++down) {
            const int query = top + 16 * b + 8 * down;
            __global uint *to = (__global uint *)(output + QUERY_ROW(t, query) * VALUE_DEPTH);
            UNROLL for (int n = 0; n < VALUE_DEPTH / 8; ++n) {
                float2 mean = down ? sums[b][n].hi * factor.y : sums[b][n].lo * factor.x;
                if (GIVES_ZERO(down ? total.y : total.x)) mean = 0;
                if (query < count) to[4 * n + lane % 4] = half_pair(mean.x, mean.y);
            }
        }
    }
}
