// Attention through tiles in local memory, for ROWS queries and 32 keys at a time.
//
// A work-group is [ROW_ITEMS][8]. An item has ITEM_ROWS queries. It scores every eighth key for
// them, and then sums every eighth quad of the values.

#define ROWS (ROW_ITEMS * ITEM_ROWS)
#define GROUP_SIZE (8 * ROW_ITEMS)
#define OWN_QUADS ((VALUE_QUADS + 7) / 8)
#define PITCH (QUADS | 1)  // An odd number of quads puts neighbouring rows in different banks.
#define EACH_ROW UNROLL for (int r = 0; r < ITEM_ROWS; ++r)
#define ROW (r * ROW_ITEMS + row_item)

// Runs `statement` for this item's share of the `row`s and `quad`s of a tile.
#define FOR_TILE(rows, quads, statement)                                           \
    UNROLL for (int i = 0; i < (rows * quads + GROUP_SIZE - 1) / GROUP_SIZE; ++i) { \
        const uint at = item + i * GROUP_SIZE;                                     \
        const int row = at / quads, quad = at % quads;                             \
        if (rows * quads % GROUP_SIZE == 0 || row < rows) statement;               \
    }

#define SCORE(scoring, k, product) scoring(FORWARD, t, t.first + ROW, tile + column + 8 * k, product)
#define SCORE_ALL(scoring)                                                                    \
    EACH_ROW scores[r] = (float4)(SCORE(scoring, 0, scores[r].x), SCORE(scoring, 1, scores[r].y), \
                                  SCORE(scoring, 2, scores[r].z), SCORE(scoring, 3, scores[r].w));

INLINE float4 add_products(float4 factors, const float4 *rows, float4 sums) {
    sums = multiply_add(factors.xxxx, rows[0], sums);
    sums = multiply_add(factors.yyyy, rows[1], sums);
    sums = multiply_add(factors.zzzz, rows[2], sums);
    return multiply_add(factors.wwww, rows[3], sums);
}

INLINE float greatest(float4 four) { return fmax(fmax(four.x, four.y), fmax(four.z, four.w)); }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(attend_staged) {
    __local float4 query_tile[ROWS][PITCH], key_tile[32][PITCH], value_tile[32][8 * OWN_QUADS];
    __local float4 powers[ROWS][9], row_shares[ROWS][2];
    const uint item = get_local_id(0), row_item = item / 8, column = item % 8;
    const task_t t = own_task(FORWARD, ROWS);
    FOR_TILE(ROWS, QUADS,
             query_tile[row][quad] = QUAD(queries, DEPTH, QUERY_ROW(t, t.first + row), quad))

    float peaks[ITEM_ROWS], totals[ITEM_ROWS];
    float4 sums[ITEM_ROWS][OWN_QUADS];
    EACH_ROW {
        peaks[r] = -INFINITY, totals[r] = 0;
        UNROLL for (int q = 0; q < OWN_QUADS; ++q) sums[r][q] = 0;
    }
    for (int tile = t.begin; tile < t.end; tile += 32) {
        FOR_TILE(32, QUADS, key_tile[row][quad] = KEY_QUAD(t, tile + row, quad))
        FOR_TILE(32, VALUE_QUADS, value_tile[row][quad] = VALUE_QUAD(t, tile + row, quad))
        barrier(CLK_LOCAL_MEM_FENCE);

        float4 scores[ITEM_ROWS];
        EACH_ROW scores[r] = 0;
#pragma unroll 4
        for (int q = 0; q < QUADS; ++q) {
            const float4 a = key_tile[column][q], b = key_tile[column + 8][q];
            const float4 c = key_tile[column + 16][q], d = key_tile[column + 24][q];
            const float4 across[4] = {(float4)(a.x, b.x, c.x, d.x), (float4)(a.y, b.y, c.y, d.y),
                                      (float4)(a.z, b.z, c.z, d.z), (float4)(a.w, b.w, c.w, d.w)};
            EACH_ROW scores[r] = add_products(query_tile[ROW][q], across, scores[r]);
        }
        if (sees_all(FORWARD, t, tile + 32)) {
            SCORE_ALL(visible_score)
        } else {
            SCORE_ALL(score_of)
        }
        EACH_ROW ((__local float *)row_shares[ROW])[column] = greatest(scores[r]);
        barrier(CLK_LOCAL_MEM_FENCE);

        EACH_ROW {
            const float before = peaks[r];
            peaks[r] = fmax(before, greatest(fmax(row_shares[ROW][0], row_shares[ROW][1])));
            const float base = base_of(peaks[r]), fade = EXP(before - base);
            const float4 own = EXP(scores[r] - base);
            powers[ROW][column] = own;
            totals[r] = totals[r] * fade + ((own.x + own.y) + (own.z + own.w));
            UNROLL for (int q = 0; q < OWN_QUADS; ++q) sums[r][q] *= fade;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 2
        for (int c = 0; c < 8; ++c) {
            float4 rows[OWN_QUADS][4];
            UNROLL for (int q = 0; q < OWN_QUADS; ++q)
                UNROLL for (int k = 0; k < 4; ++k)
                    rows[q][k] = value_tile[c + 8 * k][min(8 * q + column, VALUE_QUADS - 1u)];
            EACH_ROW {
                const float4 factors = powers[ROW][c];
                UNROLL for (int q = 0; q < OWN_QUADS; ++q)
                    sums[r][q] = add_products(factors, rows[q], sums[r][q]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    EACH_ROW ((__local float *)row_shares[ROW])[column] = totals[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW {
        const float4 parts = row_shares[ROW][0] + row_shares[ROW][1];
        const float total = (parts.x + parts.y) + (parts.z + parts.w);
        UNROLL for (int q = 0; q < OWN_QUADS; ++q)
            deliver(FORWARD, t, t.first + ROW, 8 * q + column, sums[r][q], total);
    }
}
