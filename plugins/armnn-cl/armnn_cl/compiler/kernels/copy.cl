// Many strided copies in one launch, a word to each work item. SOURCES and TARGETS list the buffers.

// The work items from `first_item` on make this copy. Its walk is `rank` rows of `walks`.
typedef struct {
    int first_item, source, target, source_offset, target_offset;
} piece;

// Selecting in turn keeps the pointers in registers, which indexing would not.
#define PICK(chosen, choices, number)                                              \
    chosen = choices[0];                                                           \
    _Pragma("unroll") for (int i = 1; i < sizeof choices / sizeof choices[0]; ++i) \
        chosen = number == i ? choices[i] : chosen

KERNEL(copy) {
    const int item = get_global_id(0);
    if (item >= items) return;
    __global const piece *all = (__global const piece *)pieces;
    int number = 0;
    for (int step = first_search_step; step; step /= 2)
        if (number + step < piece_count && all[number + step].first_item <= item) number += step;
    const piece own = all[number];

    __global const uchar *const sources[] = {SOURCES}, *source;
    __global uchar *const targets[] = {TARGETS}, *target;
    PICK(source, sources, own.source);
    PICK(target, targets, own.target);
    __global const int *table = walks + number * rank * (sizeof(walk_axis) / sizeof(int));
    const int2 at = walked(item - own.first_item, table, rank);
    move_word(target, own.target_offset + at.y, source, own.source_offset + at.x, width);
}
