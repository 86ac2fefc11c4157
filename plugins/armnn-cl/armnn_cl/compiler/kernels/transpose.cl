// Transposes planes in square tiles, so that reads and writes both run along memory. A source row
// is `columns` adjacent elements, and a target row is `rows`. The walk finds each plane.

KERNEL(transpose) {
    // The odd length spreads a column of the tile over the banks of local memory.
    __local source_t tile[TILE][TILE + 1];
    int plane = get_group_id(0);
    const int left = TILE * peel(&plane, column_tiles), top = TILE * peel(&plane, row_tiles);
    const int2 start = walked(plane, planes, rank);

    for (int cell = get_local_id(0); cell < TILE * TILE; cell += GROUP) {
        const int y = cell / TILE, x = cell % TILE;
        if (top + y < rows && left + x < columns)
            tile[y][x] = source[source_offset + start.x + (top + y) * source_pitch + left + x];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int cell = get_local_id(0); cell < TILE * TILE; cell += GROUP) {
        const int x = cell / TILE, y = cell % TILE;
        if (top + y < rows && left + x < columns)
            target[target_offset + start.y + (left + x) * target_pitch + top + y] = tile[y][x];
    }
}
