// The product of windows.cl on the tensor cores of NVIDIA GPUs of compute capability 8.0 or more,
// for HALF_PAIRS and BYTES. convolve_staged.cl is its portable twin.
//
// Tiles reach local memory by asynchronous copies, STAGES - 1 ahead. A warp sums WARP_ROWS by
// WARP_COLUMNS in blocks of 16 rows by 32 columns, each four mma instructions of depth 8 words.
// Instruction j takes column j of each quad, so a lane ends up with whole quads of channels.

#define ROW_BLOCKS (WARP_ROWS / 16)
#define COLUMN_BLOCKS (WARP_COLUMNS / 32)
#define COLUMN_WARPS (TILE_COLUMNS / WARP_COLUMNS)
#define GROUP_SIZE (32 * COLUMN_WARPS * TILE_ROWS / WARP_ROWS)
#define TILE_VECTORS (TILE_DEPTH / 4)
#define TILE_QUADS (TILE_COLUMNS / 4)
#define LEFT_LOADS (TILE_ROWS * TILE_VECTORS / GROUP_SIZE)
#define RIGHT_LOADS (TILE_DEPTH * TILE_QUADS / GROUP_SIZE)

// Places in the tiles, shuffled so that each eight lanes reach eight different groups of banks.
#define LEFT_AT(row, vector) \
    ((row) * TILE_VECTORS + ((vector) ^ ((row) / (8 / TILE_VECTORS) % TILE_VECTORS)))
#define RIGHT_AT(level, quad) ((level) * TILE_QUADS + ((quad) ^ ((level) % 4)))

INLINE void start_copy(__local int4 *to, __global const void *from) {
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((uint)(size_t)to), "l"(from)
                 : "memory");
}

INLINE int4 load_left_block(__local const int4 *row) {
    int a, b, c, d;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "r"((uint)(size_t)row)
                 : "memory");
    return (int4)(a, b, c, d);
}

#if ARITHMETIC == BYTES
#define MMA "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
#define SUM "+r"
#else
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#define SUM "+f"
#endif

// A lane's sums are two neighbouring columns of row lane / 4, then of the row eight below.
INLINE sum4 multiply_blocks(int4 left, int right_low, int right_high, sum4 sums) {
    sum_t a = sums.x, b = sums.y, c = sums.z, d = sums.w;
    __asm__ volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : SUM(a), SUM(b), SUM(c), SUM(d)
                 : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right_low),
                   "r"(right_high));
    return (sum4)(a, b, c, d);
}

#define FETCH(level, stage)                                                                     \
    if ((level) < end) {                                                                        \
        const tap place = tap_of(FORWARD, (level) / 4 + load_slot);                             \
        UNROLL for (int i = 0; i < LEFT_LOADS; ++i) {                                           \
            const uint row = load_row + i * (TILE_ROWS / LEFT_LOADS);                           \
            __local int4 *to = &left_tiles[stage][LEFT_AT(row, load_slot)];                     \
            if (alignment < VECTOR)                                                             \
                *to = load_vector(FORWARD, windows[i], place);                                  \
            else if (is_inside(FORWARD, windows[i], place, 0))                                  \
                start_copy(to, input + (windows[i].offset + place.offset));                     \
            else                                                                                \
                *to = (int4)padding;                                                            \
        }                                                                                       \
        UNROLL for (int i = 0; i < RIGHT_LOADS; ++i) {                                          \
            const uint k = item / TILE_QUADS + i * (TILE_DEPTH / RIGHT_LOADS);                  \
            start_copy(&right_tiles[stage][RIGHT_AT(k, item % TILE_QUADS)],                     \
                       first_weights + ((level) + (int)k) * columns);                           \
        }                                                                                       \
    }                                                                                           \
    __asm__ volatile("cp.async.commit_group;" ::: "memory");

#define DELIVER_PART(checked, part, down, across)                                               \
    {                                                                                           \
        const int row = t.row + warp_row + 16 * r + lane / 4 + down;                            \
        const int column = t.column + warp_column + 32 * c + 4 * (lane % 4) + across;           \
        const sum4 quad = (sum4)(sums[r][c][0].part, sums[r][c][1].part, sums[r][c][2].part,    \
                                 sums[r][c][3].part);                                           \
        if (!checked || (row < rows && column < columns))                                       \
            deliver(FORWARD, without_zero_points(quad, totals[r].part, t.group, column), t,     \
                    row, column);                                                               \
    }

#define DELIVER_ALL(checked)                             \
    UNROLL for (int r = 0; r < ROW_BLOCKS; ++r)          \
        UNROLL for (int c = 0; c < COLUMN_BLOCKS; ++c) { \
            DELIVER_PART(checked, x, 0, 0)               \
            DELIVER_PART(checked, y, 0, 16)              \
            DELIVER_PART(checked, z, 8, 0)               \
            DELIVER_PART(checked, w, 8, 16)              \
        }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(convolve_tensor_cores) {
    __local int4 left_tiles[STAGES][TILE_ROWS * TILE_VECTORS];
    __local int4 right_tiles[STAGES][TILE_DEPTH * TILE_QUADS];
    const uint item = get_local_id(0), lane = item % 32, warp = item / 32;
    const uint warp_row = warp / COLUMN_WARPS * WARP_ROWS;
    const uint warp_column = warp % COLUMN_WARPS * WARP_COLUMNS;
    const uint load_row = item / TILE_VECTORS, load_slot = item % TILE_VECTORS;
    // Columns 2n and 2n + 1 of an instruction are the quads n and n + 4 of its block.
    const uint lane_quad = warp_column / 4 + lane / 8 + lane / 4 % 2 * 4;
    const tile t = tile_of(FORWARD, TILE_ROWS, TILE_COLUMNS);
    __global const int *first_weights = weights + t.group * depth * columns +
                                        min(t.column + 4 * (int)(item % TILE_QUADS), columns - 4);

    window windows[LEFT_LOADS];
    UNROLL for (int i = 0; i < LEFT_LOADS; ++i)
        windows[i] = window_of(FORWARD, t.row + load_row + i * (TILE_ROWS / LEFT_LOADS), t.group);
    sum4 sums[ROW_BLOCKS][COLUMN_BLOCKS][4], totals[ROW_BLOCKS];
    UNROLL for (int r = 0; r < ROW_BLOCKS; ++r) {
        totals[r] = 0;
        UNROLL for (int c = 0; c < 4 * COLUMN_BLOCKS; ++c) sums[r][c / 4][c % 4] = 0;
    }

    const int first = t.split * split_depth, end = min(first + split_depth, 4 * vectors);
    UNROLL for (int stage = 0; stage < STAGES - 1; ++stage) {
        FETCH(first + stage * TILE_DEPTH, stage)
    }
    for (int level = first, stage = 0, spare = STAGES - 1; level < end; level += TILE_DEPTH) {
        __asm__ volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        barrier(CLK_LOCAL_MEM_FENCE);
        FETCH(level + (STAGES - 1) * TILE_DEPTH, spare)

        UNROLL for (int k = 0; k < TILE_DEPTH; k += 8) {
            int4 low[COLUMN_BLOCKS], high[COLUMN_BLOCKS];
            UNROLL for (int c = 0; c < COLUMN_BLOCKS; ++c) {
                __local const int4 *from = &right_tiles[stage][RIGHT_AT(lane % 4, lane_quad) + 8 * c];
                low[c] = from[k * TILE_QUADS];
                high[c] = from[(k + 4) * TILE_QUADS];
            }
            UNROLL for (int r = 0; r < ROW_BLOCKS; ++r) {
                const uint at = LEFT_AT(warp_row + lane % 16, k / 4 + lane / 16);
                const int4 left =
                    as_operand(load_left_block(&left_tiles[stage][at + 16 * r * TILE_VECTORS]));
#ifdef zero_points_t
                totals[r] = multiply_blocks(left, ONES, ONES, totals[r]);
#endif
                UNROLL for (int c = 0; c < COLUMN_BLOCKS; ++c) {
                    sums[r][c][0] = multiply_blocks(left, low[c].x, high[c].x, sums[r][c][0]);
                    sums[r][c][1] = multiply_blocks(left, low[c].y, high[c].y, sums[r][c][1]);
                    sums[r][c][2] = multiply_blocks(left, low[c].z, high[c].z, sums[r][c][2]);
                    sums[r][c][3] = multiply_blocks(left, low[c].w, high[c].w, sums[r][c][3]);
                }
            }
        }
        spare = stage;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
    }

    DELIVER_TILE(t, DELIVER_ALL)
}
