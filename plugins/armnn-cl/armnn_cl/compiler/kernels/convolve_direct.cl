// The product of windows.cl straight from global memory: for devices whose local memory is no
// faster, and for layers too small to fill a GPU with staged tiles.
//
// A work item sums ITEM_ROWS rows by ITEM_QUADS quads of columns. A work-group is
// [row_items][slices][column_items]; with SLICED, the slices share out the reduction.

#define ITEM_SUMS (ITEM_ROWS * ITEM_QUADS)

KERNEL(convolve_direct) {
    int row_item = get_local_id(0);
    const int column_item = peel(&row_item, column_items);
    const int slice = peel(&row_item, slices);
    const int quad_step = 4 * column_items.value;
    const tile t = tile_of(FORWARD, row_items * ITEM_ROWS, quad_step * ITEM_QUADS);
    const int row = t.row + row_item * ITEM_ROWS, column = t.column + 4 * column_item;
#ifdef FED_VECTORS
    __local word4 left_tile[FED_VECTORS];
    feed(FORWARD, left_tile, t.row, row_items * ITEM_ROWS);
#define LEFT_VECTOR(r) left_tile[(row_item * ITEM_ROWS + r) * vectors + vector]
#else
#define LEFT_VECTOR(r) load_vector(FORWARD, windows[r], place)
#endif
#if !SLICED
    if (row >= rows || column >= columns) return;
#endif

    window windows[ITEM_ROWS];
    sum4 sums[ITEM_ROWS][ITEM_QUADS], totals[ITEM_ROWS];
    UNROLL for (int r = 0; r < ITEM_ROWS; ++r) {
        windows[r] = window_of(FORWARD, row + r, t.group);
        totals[r] = 0;
        UNROLL for (int q = 0; q < ITEM_QUADS; ++q) sums[r][q] = 0;
    }

#pragma unroll VECTORS_IN_FLIGHT
    for (int vector = slice; vector < vectors; vector += slices.value) {
        const tap place = tap_of(FORWARD, vector);
        word4 right[4][ITEM_QUADS];
        UNROLL for (int k = 0; k < 4; ++k)
            UNROLL for (int q = 0; q < ITEM_QUADS; ++q)
                right[k][q] = load_weights(FORWARD, t.group, 4 * vector + k, column + q * quad_step);
        UNROLL for (int r = 0; r < ITEM_ROWS; ++r) {
            const word4 left = as_operand(LEFT_VECTOR(r));
            totals[r] = add_to_total(left, totals[r]);
            UNROLL for (int q = 0; q < ITEM_QUADS; ++q) {
                sums[r][q] = multiply_add(left.xxxx, right[0][q], sums[r][q]);
                sums[r][q] = multiply_add(left.yyyy, right[1][q], sums[r][q]);
                sums[r][q] = multiply_add(left.zzzz, right[2][q], sums[r][q]);
                sums[r][q] = multiply_add(left.wwww, right[3][q], sums[r][q]);
            }
        }
    }

    UNROLL for (int r = 0; r < ITEM_ROWS; ++r) {
        const sum_t total = totals[r].x + totals[r].y + totals[r].z + totals[r].w;
        UNROLL for (int q = 0; q < ITEM_QUADS; ++q)
            sums[r][q] = without_zero_points(sums[r][q], total, t.group, column + q * quad_step);
    }

#if SLICED
    // Slice s adds up everyone's sums number s, s + slices, ... The extra quad staggers the banks.
    __local sum4 exchange[ITEM_SUMS][GROUP_SIZE + 1];
    UNROLL for (int s = 0; s < ITEM_SUMS; ++s)
        exchange[s][get_local_id(0)] = sums[s / ITEM_QUADS][s % ITEM_QUADS];
    barrier(CLK_LOCAL_MEM_FENCE);
    const int first_slice = get_local_id(0) - slice * column_items.value;
    for (int s = slice; s < ITEM_SUMS; s += slices.value) {
        sum4 whole = 0;
#pragma unroll 4
        for (int other = 0; other < slices.value; ++other)
            whole += exchange[s][first_slice + other * column_items.value];
        const int r = row + s / ITEM_QUADS, c = column + s % ITEM_QUADS * quad_step;
        if (r < rows && c < columns) deliver(FORWARD, whole, t, r, c);
    }
#else
    EACH_SUM for (int s = 0; s < ITEM_SUMS; ++s) {
        const int r = row + s / ITEM_QUADS, c = column + s % ITEM_QUADS * quad_step;
        if (r < rows && c < columns) deliver(FORWARD, sums[s / ITEM_QUADS][s % ITEM_QUADS], t, r, c);
    }
#endif
}
