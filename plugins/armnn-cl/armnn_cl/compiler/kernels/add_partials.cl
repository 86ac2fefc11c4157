// The second launch of a split reduction: adds up partials[split][row][group][columns].

KERNEL(add_partials) {
    const int quad = get_global_id(0);
    if (quad >= quads) return;
    sum4 sums = 0;
#pragma unroll 4
    for (int split = 0; split < splits; ++split) sums += LOAD4(partials, 4 * (split * quads + quad));
    int row = quad;
    const int column = 4 * peel(&row, group_quads);
    const int group = peel(&row, groups);
    finish(FORWARD, sums, row, group, column);
}
