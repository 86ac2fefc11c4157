// The product of windows.cl through double-buffered tiles in local memory.
//
// A work-group sums TILE_ROWS by TILE_COLUMNS, TILE_DEPTH words at a time. A work item has
// ITEM_ROWS by ITEM_COLUMNS of them, in 4x4 blocks spread evenly over the tile.

#define ROW_BLOCKS (ITEM_ROWS / 4)
#define COLUMN_BLOCKS (ITEM_COLUMNS / 4)
#define ROW_ITEMS (TILE_ROWS / ITEM_ROWS)
#define COLUMN_ITEMS (TILE_COLUMNS / ITEM_COLUMNS)
#define GROUP_SIZE (ROW_ITEMS * COLUMN_ITEMS)
#define TILE_VECTORS (TILE_DEPTH / 4)
#define TILE_QUADS (TILE_COLUMNS / 4)
#define LEFT_LOADS (TILE_ROWS * TILE_VECTORS / GROUP_SIZE)
#define RIGHT_LOADS ((TILE_DEPTH * TILE_QUADS + GROUP_SIZE - 1) / GROUP_SIZE)

// The left tile is stored transposed. Each vector's rows are shuffled so that the words which
// neighbouring work items store fall in different banks.
#define SHUFFLED(row, vector) ((row) ^ ((vector) * (32 / TILE_VECTORS)))

#define ITEM_ROW(r) (t.row + (r) / 4 * 4 * ROW_ITEMS + 4 * row_item + (r) % 4)
#define ITEM_COLUMN(c) (t.column + 4 * ((c) * COLUMN_ITEMS + column_item))

#define DELIVER_ALL(checked)                                                                  \
    UNROLL for (int r = 0; r < ITEM_ROWS; ++r)                                                \
        UNROLL for (int c = 0; c < COLUMN_BLOCKS; ++c)                                        \
            if (!checked || (ITEM_ROW(r) < rows && ITEM_COLUMN(c) < columns))                 \
                deliver(FORWARD,                                                              \
                        without_zero_points(sums[r][c], totals[r], t.group, ITEM_COLUMN(c)), \
                        t, ITEM_ROW(r), ITEM_COLUMN(c));

#define FETCH(level)                                                                          \
    {                                                                                         \
        const tap place = tap_of(FORWARD, (level) / 4 + load_slot);                           \
        UNROLL for (int i = 0; i < LEFT_LOADS; ++i)                                           \
            next_left[i] = load_vector(FORWARD, windows[i], place);                           \
        UNROLL for (int i = 0; i < RIGHT_LOADS; ++i) {                                        \
            const uint quad = (item + i * GROUP_SIZE) % (TILE_DEPTH * TILE_QUADS);            \
            next_right[i] = load_weights(FORWARD, t.group, (level) + quad / TILE_QUADS,       \
                                         t.column + 4 * (quad % TILE_QUADS));                 \
        }                                                                                     \
    }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(convolve_staged) {
    __local word4 left_tiles[2][TILE_DEPTH][TILE_ROWS / 4];
    __local word4 right_tiles[2][TILE_DEPTH * TILE_QUADS];
    const uint item = get_local_id(0);
    const int row_item = item / COLUMN_ITEMS, column_item = item % COLUMN_ITEMS;
    const int load_row = item / TILE_VECTORS, load_slot = item % TILE_VECTORS;
    const tile t = tile_of(FORWARD, TILE_ROWS, TILE_COLUMNS);

    window windows[LEFT_LOADS];
    UNROLL for (int i = 0; i < LEFT_LOADS; ++i)
        windows[i] = window_of(FORWARD, t.row + load_row + i * (TILE_ROWS / LEFT_LOADS), t.group);
    sum4 sums[ITEM_ROWS][COLUMN_BLOCKS], block_totals[ROW_BLOCKS];
    UNROLL for (int r = 0; r < ITEM_ROWS; ++r) {
        block_totals[r / 4] = 0;
        UNROLL for (int c = 0; c < COLUMN_BLOCKS; ++c) sums[r][c] = 0;
    }

    word4 next_left[LEFT_LOADS], next_right[RIGHT_LOADS];
    const int first = t.split * split_depth, end = min(first + split_depth, 4 * vectors);
    FETCH(first)
    for (int level = first, stage = 0; level < end; level += TILE_DEPTH, stage ^= 1) {
        UNROLL for (int i = 0; i < LEFT_LOADS; ++i) {
            __local word *to = (__local word *)left_tiles[stage][4 * load_slot] +
                               SHUFFLED(load_row + i * (TILE_ROWS / LEFT_LOADS), load_slot);
            const word4 words = as_operand(next_left[i]);
            to[0] = words.x;
            to[TILE_ROWS] = words.y;
            to[2 * TILE_ROWS] = words.z;
            to[3 * TILE_ROWS] = words.w;
        }
        UNROLL for (int i = 0; i < RIGHT_LOADS; ++i)
            if (GROUP_SIZE <= TILE_DEPTH * TILE_QUADS || item < TILE_DEPTH * TILE_QUADS)
                right_tiles[stage][item + i * GROUP_SIZE] = next_right[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (level + TILE_DEPTH < end) FETCH(level + TILE_DEPTH)

        UNROLL for (int k = 0; k < TILE_DEPTH; ++k) {
            word4 right[COLUMN_BLOCKS];
            UNROLL for (int c = 0; c < COLUMN_BLOCKS; ++c)
                right[c] = right_tiles[stage][k * TILE_QUADS + c * COLUMN_ITEMS + column_item];
            UNROLL for (int b = 0; b < ROW_BLOCKS; ++b) {
                const uint row = SHUFFLED(4 * (b * ROW_ITEMS + row_item), k / 4);
                const word4 left = left_tiles[stage][k][row / 4];
                block_totals[b] = add_to_total(left, block_totals[b]);
                UNROLL for (int c = 0; c < COLUMN_BLOCKS; ++c) {
                    sums[4 * b][c] = multiply_add(left.xxxx, right[c], sums[4 * b][c]);
                    sums[4 * b + 1][c] = multiply_add(left.yyyy, right[c], sums[4 * b + 1][c]);
                    sums[4 * b + 2][c] = multiply_add(left.zzzz, right[c], sums[4 * b + 2][c]);
                    sums[4 * b + 3][c] = multiply_add(left.wwww, right[c], sums[4 * b + 3][c]);
                }
            }
        }
    }

    sum_t totals[ITEM_ROWS];
    UNROLL for (int b = 0; b < ROW_BLOCKS; ++b) vstore4(block_totals[b], b, totals);
    DELIVER_TILE(t, DELIVER_ALL)
}
