// Products of matrices that are not packed: left [rows][depth] by right [depth][out_channels],
// or by its transpose. The walk `batches` finds where each output matrix's two operands begin.
// A work item makes ITEM_ROWS rows of four columns, four steps of the depth at a time.

// Four neighbours, of which `count` exist; the rest read as `absent`.
#define LOAD_WORDS(x, i, aligned, count, absent)                                             \
    ((aligned) ? to_word4(LOAD4(x, i))                                                       \
               : (word4)(LOAD(x, i), (count) > 1 ? LOAD(x, (i) + 1) : (absent),              \
                         (count) > 2 ? LOAD(x, (i) + 2) : (absent),                          \
                         (count) > 3 ? LOAD(x, (i) + 3) : (absent)))

KERNEL(matmul) {
    int matrix = get_global_id(0);
    if (matrix >= items) return;
    const int column = 4 * peel(&matrix, quads), row = ITEM_ROWS * peel(&matrix, row_items);
    const int2 starts = walked(matrix, batches, batch_rank);
    const int left_start = starts.x, right_start = starts.y;

    sum4 sums[ITEM_ROWS];
    UNROLL for (int r = 0; r < ITEM_ROWS; ++r) sums[r] = 0;
    for (int level = 0; level < depth; level += 4) {
        word4 block[4];
        if (transposed) {
            word4 by_column[4];
            UNROLL for (int c = 0; c < 4; ++c) {
                const int at = right_start + min(column + c, out_channels - 1) * depth + level;
                by_column[c] = LOAD_WORDS(right, at, whole_depth, depth - level, 0);
            }
#define ACROSS(k) (word4)(by_column[0].k, by_column[1].k, by_column[2].k, by_column[3].k)
            block[0] = ACROSS(x);
            block[1] = ACROSS(y);
            block[2] = ACROSS(z);
            block[3] = ACROSS(w);
        } else {
            UNROLL for (int k = 0; k < 4; ++k) {
                const int at = right_start + (level + k) * out_channels + column;
                block[k] = whole_depth || level + k < depth
                               ? LOAD_WORDS(right, at, whole_quads, out_channels - column, 0)
                               : (word4)0;
            }
        }
#ifdef zero_points_t
        UNROLL for (int k = 0; k < 4; ++k) block[k] -= LOAD4(zero_points, ALIKE_CHANNELS ? 0 : column);
#endif
        UNROLL for (int r = 0; r < ITEM_ROWS; ++r) {
            const int at = left_start + min(row + r, rows - 1) * depth + level;
            word4 four = LOAD_WORDS(left, at, whole_depth, depth - level, left_zero_point);
#if !left_is_float
            four -= left_zero_point;
#endif
            sums[r] = multiply_add(four.xxxx, block[0], sums[r]);
            sums[r] = multiply_add(four.yyyy, block[1], sums[r]);
            sums[r] = multiply_add(four.zzzz, block[2], sums[r]);
            sums[r] = multiply_add(four.wwww, block[3], sums[r]);
        }
    }

    EACH_SUM for (int r = 0; r < ITEM_ROWS; ++r)
        if (row + r < rows) finish(FORWARD, sums[r], matrix * rows + row + r, 0, column);
}
