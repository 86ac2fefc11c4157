// The product of windows.cl with up to three matrices [columns][8 * vectors], all float16, by the
// instructions of warp_group_instructions.cl.
//
// Each four warps sum 64 rows by TILE_COLUMNS, in steps of eight vectors. Local memory holds the
// tiles of STAGES steps.

#define GROUP_SIZE (2 * TILE_ROWS)
#define ROWS_AT_ONCE (GROUP_SIZE / 8)
#define LEFT_LOADS (TILE_ROWS / ROWS_AT_ONCE)
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * ROW_BYTES)
#define AHEAD (STAGES - 1)

// The column that goes into a row of the matrix's tile. In this order, a lane ends up with
// LANE_COLUMNS adjacent columns, 4 or 8, which it stores at once.
#define BLOCK (4 * LANE_COLUMNS)
#define COLUMN_IN(row) \
    ((row) / BLOCK * BLOCK + (row) % 8 / 2 * LANE_COLUMNS + (row) % BLOCK / 8 * 2 + (row) % 2)

// Past the last row or column, it reads nothing. Reading that one again would make all work-groups
// queue for one cache line, and take several times as long.
#define FETCH(first_vector, stage)                                                           \
    if ((first_vector) < vectors) {                                                          \
        const uint to = own_place + (stage) * STAGE_BYTES;                                   \
        const int vector = (first_vector) + (int)(item % 8);                                 \
        const tap place = tap_of(FORWARD, vector);                                           \
        UNROLL for (int i = 0; i < LEFT_LOADS; ++i) {                                        \
            if (alignment < VECTOR) {                                                        \
                const int4 gathered = load_vector(FORWARD, windows[i], place);               \
                STORE_VECTOR(to + i * ROWS_AT_ONCE * ROW_BYTES, gathered);                   \
            } else {                                                                         \
                const bool exists = is_inside(FORWARD, windows[i], place, 0) &&              \
                                    top + load_row + i * ROWS_AT_ONCE < rows;                \
                START_COPY(to + i * ROWS_AT_ONCE * ROW_BYTES,                                \
                           input + (exists ? windows[i].offset + place.offset : 0), exists); \
            }                                                                                \
        }                                                                                    \
        UNROLL for (int i = 0; i < TILE_COLUMNS / ROWS_AT_ONCE; ++i) {                       \
            const int column = left + (int)COLUMN_IN(load_row + i * ROWS_AT_ONCE);           \
            const bool exists = (fills_tiles || vector < vectors) && column < width;         \
            START_COPY(to + (TILE_ROWS + i * ROWS_AT_ONCE) * ROW_BYTES,                      \
                       matrix + (exists ? 8 * (column * vectors + vector) : 0), exists);     \
        }                                                                                    \
    }                                                                                        \
    END_BATCH_OF_COPIES();

// A residual comes to the cache while the products run. A line there holds 64 halves.
#define PREFETCH_TILE(operand)                                                                    \
    for (int line = item; line < TILE_ROWS * ((TILE_COLUMNS + 63) / 64); line += GROUP_SIZE) {    \
        const int row = top + line % TILE_ROWS, column = left + line / TILE_ROWS * 64;            \
        if (row < rows && column < out_channels) PREFETCH(operand + row * out_channels + column); \
    }

// The tiles of columns are numbered through the other matrices, and then through the main one.
#define CHOOSE(n)                                                                        \
    if (!other) {                                                                        \
        if (left < columns##n)                                                           \
            matrix = weights##n, width = columns##n, other = output##n, other_bias = bias##n; \
        else                                                                             \
            left -= (columns##n + TILE_COLUMNS - 1) / TILE_COLUMNS * TILE_COLUMNS;       \
    }

#define QUAD(at) (float4)(sums[at], sums[at + 1], sums[at + 4], sums[at + 5])
#define FINISHED(at, column) finished(FORWARD, QUAD(at), row, 0, column)
#define BIASED(at, column) (QUAD(at) + *(__global const float4 *)(other_bias + column))
#if LANE_COLUMNS == 8
#define STORE_HALVES(to, made) \
    store_eight_halves(to + row * width + column, made(at, column), made(at + 8, column + 4))
#define STORE_MAIN STORE_HALVES(output, FINISHED)
#else
#define STORE_HALVES(to, made) store_four_halves(to + row * width + column, made(at, column))
#define STORE_MAIN finish(FORWARD, QUAD(at), row, 0, column)
#endif

#define STORE_ALL(checked, store)                                            \
    UNROLL for (int block = 0; block < TILE_COLUMNS; block += BLOCK)         \
        UNROLL for (int down = 0; down < 2; ++down) {                        \
            const int row = top + item / 32 * 16 + item % 32 / 4 + 8 * down; \
            const int column = left + block + LANE_COLUMNS * (item % 4);     \
            const int at = block / 2 + 2 * down;                             \
            if (!checked || (row < rows && column < width)) store;           \
        }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(multiply_warp_groups) {
    DECLARE_TILES(tiles, STAGES * STAGE_BYTES);
    const uint item = get_local_id(0), load_row = item / 8;
    int top = get_group_id(0);
    int left = peel(&top, column_tiles) * TILE_COLUMNS, width = columns;
    top *= TILE_ROWS;
    __global const half *matrix = weights;
    __global half *other = 0;
    __global const float *other_bias = 0;
    CHOOSE_MATRIX

    const uint own_place = tiles + load_row * ROW_BYTES + 16 * (item % 8 ^ load_row % 8);
    window windows[LEFT_LOADS];
    UNROLL for (int i = 0; i < LEFT_LOADS; ++i)
        windows[i] = window_of(FORWARD, top + load_row + i * ROWS_AT_ONCE, 0);
    float sums[TILE_COLUMNS / 2];
    UNROLL for (int i = 0; i < TILE_COLUMNS / 2; ++i) sums[i] = 0;
    UNROLL for (int stage = 0; stage < AHEAD; ++stage) {
        FETCH(8 * stage, stage)
    }
#ifdef EACH_WHOLE_OPERAND
    EACH_WHOLE_OPERAND(PREFETCH_TILE)
#endif
    for (int first = 0, stage = 0, spare = AHEAD; first < vectors; first += 8) {
        AWAIT_COPIES(AHEAD - 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint start = tiles + stage * STAGE_BYTES;
        START_PRODUCTS(start + item / 128 * 64 * ROW_BYTES, start + TILE_ROWS * ROW_BYTES);
        FETCH(first + 8 * AHEAD, spare)
        AWAIT_PRODUCTS();
        spare = stage;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
    }

    if (other) {
        STORE_ALL(true, STORE_HALVES(other, BIASED))
    } else if (top + TILE_ROWS <= rows && left + TILE_COLUMNS <= width) {
        STORE_ALL(false, STORE_MAIN)
    } else {
        STORE_ALL(true, STORE_MAIN)
    }
}
