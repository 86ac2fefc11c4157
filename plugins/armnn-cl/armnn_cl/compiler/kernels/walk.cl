// Strided walks over two arrays at once, and moves of words whose width the host picks.

// A row of the table that walks.py makes. The last axis comes first.
typedef struct {
    divisor size;
    int first_stride, second_stride;
} walk_axis;

// Where step number `step` of a walk lies in each array.
INLINE int2 walked(int step, __global const int *table, int rank) {
    __global const walk_axis *axes = (__global const walk_axis *)table;
    int2 at = 0;
    for (int i = 0; i < rank; ++i) {
        const int position = i == rank - 1 ? step : peel(&step, axes[i].size);
        at += position * (int2)(axes[i].first_stride, axes[i].second_stride);
    }
    return at;
}

// Both indices count words of `width` bytes.
INLINE void move_word(__global uchar *target, int to, __global const uchar *source, int from,
                      int width) {
#define MOVE(type) ((__global type *)target)[to] = ((__global const type *)source)[from]
    if (width == 16) MOVE(uint4);
    else if (width == 8) MOVE(uint2);
    else if (width == 4) MOVE(uint);
    else if (width == 2) MOVE(ushort);
    else MOVE(uchar);
}
