// Attention with a work-group of TEAM items for each query of each head.
//
// Each item scores one key of a tile. Then the team regroups as [SLICES][QUAD_ITEMS]: a slice sums
// the values of every SLICES-th key, with a peak of its own, and the slices are merged at the end.

#define SLICES (TEAM / QUAD_ITEMS)
#define OWN_QUADS ((VALUE_QUADS + QUAD_ITEMS - 1) / QUAD_ITEMS)
#if TEAM == 1
#define SHARED
#define MEET()
#else
#define SHARED __local
#define MEET() barrier(CLK_LOCAL_MEM_FENCE)
#endif

KERNEL(attend_one) {
    SHARED float scores[TEAM], peaks[SLICES], totals[SLICES];
    SHARED float4 shares[TEAM * OWN_QUADS];
    const int item = get_local_id(0), slice = item / QUAD_ITEMS, quad_item = item % QUAD_ITEMS;
    const task_t t = own_task(FORWARD, 1);
#ifdef MOVES
    MOVES
    barrier(CLK_GLOBAL_MEM_FENCE);
#endif

    float peak = -INFINITY, total = 0;
    float4 sums[OWN_QUADS];
    for (int q = 0; q < OWN_QUADS; ++q) sums[q] = 0;
    for (int tile = t.begin; tile < t.end; tile += TEAM) {
        float4 products = 0;
        IN_FLIGHT for (int q = 0; q < QUADS; ++q)
            products = multiply_add(QUAD(queries, DEPTH, QUERY_ROW(t, t.first), q),
                                    KEY_QUAD(t, tile + item, q), products);
        const float product = (products.x + products.y) + (products.z + products.w);
        scores[item] = score_of(FORWARD, t, t.first, tile + item, product);
        MEET();

        const float before = peak;
        for (int k = 0; k < QUAD_ITEMS; ++k) peak = fmax(peak, scores[k * SLICES + slice]);
        const float base = base_of(peak), fade = exp(before - base);
        total *= fade;
        for (int q = 0; q < OWN_QUADS; ++q) sums[q] *= fade;
        IN_FLIGHT for (int k = 0; k < QUAD_ITEMS; ++k) {
            const int key = k * SLICES + slice;
            const float power = exp(scores[key] - base);
            total += power;
            for (int q = 0; q < OWN_QUADS; ++q) {
                const int quad = min(q * QUAD_ITEMS + quad_item, VALUE_QUADS - 1);
                sums[q] = multiply_add((float4)power, VALUE_QUAD(t, tile + key, quad), sums[q]);
            }
        }
        MEET();
    }

    for (int q = 0; q < OWN_QUADS; ++q) shares[q * TEAM + item] = sums[q];
    if (quad_item == 0) peaks[slice] = peak, totals[slice] = total;
    MEET();
    if (slice) return;
    for (int s = 1; s < SLICES; ++s) peak = fmax(peak, peaks[s]);
    for (int q = 0; q < OWN_QUADS; ++q) {
        float4 whole = 0;
        total = 0;
        for (int s = 0; s < SLICES; ++s) {
            const float fade = exp(peaks[s] - base_of(peak));
            total += fade * totals[s];
            whole += fade * shares[q * TEAM + s * QUAD_ITEMS + item];
        }
        deliver(FORWARD, t, t.first, q * QUAD_ITEMS + item, whole, total);
    }
}
