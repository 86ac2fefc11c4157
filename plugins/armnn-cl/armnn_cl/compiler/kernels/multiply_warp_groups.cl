// Products of input[rows][depth] with up to three matrices [columns][depth], all float16, by the
// asynchronous instructions of NVIDIA's compute capability 9.0. programs.py explains SM_90A.
//
// Each four warps sum 64 rows by TILE_COLUMNS. Tiles reach local memory STAGES - 1 ahead, as rows of
// 64 halves whose vectors are swizzled as the instruction expects. Among each 16, the matrix's rows
// are so ordered there that a lane ends up with whole quads of columns.

#define GROUP_SIZE (2 * TILE_ROWS)
#define ROWS_AT_ONCE (GROUP_SIZE / 8)
#define ROW_BYTES 128
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * ROW_BYTES)

// Its fields are the address, the distance between groups of eight rows, and the swizzle.
INLINE ulong tile_descriptor(uint address) {
    return (address & 0x3FFFF) >> 4 | 1ul << 16 | (ulong)(8 * ROW_BYTES >> 4) << 32 | 1ul << 62;
}

// Past the depth, it reads nothing and writes zeros.
#define FETCH_TILE(to, from, first, tile_rows, last, k)                                         \
    UNROLL for (int i = 0; i < tile_rows / ROWS_AT_ONCE; ++i)                                   \
        __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(                 \
                             (to) + i * ROWS_AT_ONCE * ROW_BYTES),                              \
                         "l"(from + (min(first + i * ROWS_AT_ONCE, last) * depth + min(k, depth - 8))), \
                         "r"(k < depth ? 16 : 0)                                                \
                         : "memory");

#define FETCH(level, stage)                                                                     \
    if ((level) < depth) {                                                                      \
        const uint to = own_place + (stage) * STAGE_BYTES;                                      \
        const int k = (level) + 8 * (int)(item % 8);                                            \
        FETCH_TILE(to, input, input_row, TILE_ROWS, rows - 1, k)                                \
        FETCH_TILE(to + TILE_ROWS * ROW_BYTES, matrix, matrix_row, TILE_COLUMNS, width - 1, k)  \
    }                                                                                           \
    __asm__ volatile("cp.async.commit_group;" ::: "memory");

// The tiles of columns are numbered through the other matrices, and then through matrix 0.
#define CHOOSE(n)                                                                       \
    if (!other) {                                                                       \
        const int own = (columns##n + TILE_COLUMNS - 1) / TILE_COLUMNS;                 \
        if (tile < own) matrix = weights##n, width = columns##n, other = output##n, other_bias = bias##n; \
        else tile -= own;                                                               \
    }

#define DELIVER_ALL(checked, deliver)                                                   \
    UNROLL for (int i = 0; i < TILE_COLUMNS / 2; i += 8)                                \
        UNROLL for (int down = 0; down < 2; ++down) {                                   \
            const int row = top + item / 32 * 16 + item % 32 / 4 + 8 * down;            \
            const int column = tile * TILE_COLUMNS + 2 * i + 4 * (item % 4);            \
            const int at = i + 2 * down;                                                \
            const float4 quad = (float4)(sums[at], sums[at + 1], sums[at + 4], sums[at + 5]); \
            if (!checked || (row < rows && column < width)) deliver;                    \
        }

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) KERNEL(multiply_warp_groups) {
    uint tiles = 0;
    __asm__ volatile(SM_90A ".shared .align 1024 .b8 tiles[%1]; mov.u32 %0, tiles;\n"
                     : "+r"(tiles)
                     : "n"(STAGES * STAGE_BYTES));
    const uint item = get_local_id(0), load_row = item / 8;
    int top = get_group_id(0);
    int tile = peel(&top, column_tiles), width = columns;
    top *= TILE_ROWS;
    __global const half *matrix = weights0;
    __global half *other = 0;
    __global const float *other_bias = 0;
    CHOOSE_MATRIX

    const uint own_place = tiles + load_row * ROW_BYTES + 16 * (item % 8 ^ load_row % 8);
    const int input_row = top + load_row;
    const int matrix_row = tile * TILE_COLUMNS + load_row / 16 * 16 + load_row % 8 / 2 * 4 +
                           load_row / 8 % 2 * 2 + load_row % 2;
    float sums[TILE_COLUMNS / 2];
    UNROLL for (int i = 0; i < TILE_COLUMNS / 2; ++i) sums[i] = 0;
    UNROLL for (int stage = 0; stage < STAGES - 1; ++stage) {
        FETCH(64 * stage, stage)
    }
    for (int level = 0, stage = 0, spare = STAGES - 1; level < depth; level += 64) {
        __asm__ volatile("cp.async.wait_group %0; fence.proxy.async.shared::cta;" ::"n"(STAGES - 2)
                         : "memory");
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint start = tiles + stage * STAGE_BYTES;
        const ulong left = tile_descriptor(start + item / 128 * 64 * ROW_BYTES);
        const ulong right = tile_descriptor(start + TILE_ROWS * ROW_BYTES);
        __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;\n" : SUMS : : "memory");
        UNROLL for (int k = 0; k < 4; ++k)
            __asm__ volatile(SM_90A MULTIPLY "\n" : SUMS : "l"(left + 2 * k), "l"(right + 2 * k));
        __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned;\n" ::: "memory");
        FETCH(level + 64 * (STAGES - 1), spare)
        __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 0;\n" : SUMS : : "memory");
        spare = stage;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
    }

    if (other) {
        DELIVER_ALL(true, store_four_halves(other + row * width + column,
                                            quad + *(__global const float4 *)(other_bias + column)))
    } else if (top + TILE_ROWS <= rows && (tile + 1) * TILE_COLUMNS <= width) {
        DELIVER_ALL(false, finish(FORWARD, quad, row, 0, column))
    } else {
        DELIVER_ALL(true, finish(FORWARD, quad, row, 0, column))
    }
}
