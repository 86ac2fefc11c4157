// A convolution as a matrix product whose left matrix is never built.
//
// Row r of that matrix is the window of output pixel r: taps_y by taps_x runs, each of `run`
// elements that lie side by side in the input. (Where it can, the host makes a whole row of the
// filter one run.) Each run is padded to whole vectors, and a vector is four words. Positions
// along x count elements, not pixels.
//
// The right matrix, `weights`, is [group][depth][columns] in words, zero past the last vector.

#define VECTOR (4 * LANES)

typedef struct {
    int y, x, offset;
} window;

typedef struct {
    int y, x, offset, remaining;
} tap;

// Rows past the end repeat the last one, so that loads need no further check.
INLINE window window_of(PARAMETERS, int row, int group) {
    int image = min(row, rows - 1);
    window found;
    found.x = peel(&image, out_width) * step_x - pad_x + group * run;
    found.y = peel(&image, out_height) * step_y - pad_y;
    found.offset = (image * height + found.y) * row_length + found.x;
    return found;
}

// Where the vector with this number lies in any window.
INLINE tap tap_of(PARAMETERS, int vector) {
    tap found = {0, 0, vector * VECTOR, run - vector * VECTOR};
    if (!pointwise) {
        const int within = peel(&vector, run_vectors) * VECTOR;
        found.x = peel(&vector, taps_x) * tap_step_x + within;
        found.y = vector * tap_step_y;
        found.offset = found.y * row_length + found.x;
        found.remaining = vector < taps_y ? run - within : 0;
    }
    return found;
}

INLINE bool is_inside(PARAMETERS, window w, tap t, int element) {
    if (fills_tiles) return true;
    return (element < t.remaining) & (pointwise | (((uint)(w.y + t.y) < (uint)height) &
                                                   ((uint)(w.x + t.x + element) < (uint)row_length)));
}

INLINE word load_word(PARAMETERS, window w, tap t, int element) {
    const int at = w.offset + t.offset + element;
#if LANES == 1
    return is_inside(FORWARD, w, t, element) ? LOAD(input, at) : padding;
#else
    if (alignment >= LANES)
        return is_inside(FORWARD, w, t, element) ? *(__global const int *)(input + at) : padding;
    // `input` is unsigned here, and `padding` has the same value in every lane.
    uint lanes = 0;
    UNROLL for (int lane = 0; lane < LANES; ++lane) {
        const bool inside = is_inside(FORWARD, w, t, element + lane);
        lanes |= (uint)(inside ? input[at + lane] : (input_t)padding) << (32 / LANES * lane);
    }
    return as_int(lanes);
#endif
}

INLINE word4 load_vector(PARAMETERS, window w, tap t) {
    if (alignment < VECTOR)
        return (word4)(load_word(FORWARD, w, t, 0), load_word(FORWARD, w, t, LANES),
                       load_word(FORWARD, w, t, 2 * LANES), load_word(FORWARD, w, t, 3 * LANES));
    // Load in any case: without a branch, the compiler issues a tile's loads together.
    const bool inside = is_inside(FORWARD, w, t, 0);
    const int at = inside ? w.offset + t.offset : 0;
#if LANES == 1
    const word4 loaded = to_word4(LOAD4(input, at));
#else
    const word4 loaded = *(__global const word4 *)(input + at);
#endif
    return inside ? loaded : (word4)padding;
}

INLINE word4 load_weights(PARAMETERS, int group, int level, int column) {
    return to_word4(LOAD4(weights, (group * depth + level) * columns + min(column, columns - 4)));
}

// Bytes are multiplied as signed: sign_flip takes 128 from each unsigned one.
#if ARITHMETIC == BYTES
#define as_operand(words) ((words) ^ sign_flip)
#else
#define as_operand(words) (words)
#endif

// Byte weights keep their zero points, whose share is the zero point times the window's sum.
#ifdef zero_points_t
#define ONES 0x01010101
#define add_to_total(words, totals) multiply_add(words, (int4)ONES, totals)
#define without_zero_points(sums, total, group, column) \
    ((sums) - (total) * LOAD4(zero_points, (group) * columns + min(column, columns - 4)))
#else
#define add_to_total(words, totals) (totals)
#define without_zero_points(sums, total, group, column) (sums)
#endif

// A work-group's part of the product. Groups that run together share rows of the input.
typedef struct {
    int row, column, group, split;
} tile;

INLINE tile tile_of(PARAMETERS, int tile_rows, int tile_columns) {
    int number = get_group_id(0);
    tile found;
    found.column = peel(&number, column_tiles) * tile_columns;
    found.row = peel(&number, row_tiles) * tile_rows;
    found.group = peel(&number, groups);
    found.split = number;
    return found;
}

// A reduction split over work-groups leaves partial sums, [split][row][group][columns].
INLINE void deliver(PARAMETERS, sum4 sums, tile t, int row, int column) {
#ifdef partials_t
    STORE4(partials, ((t.split * rows + row) * groups.value + t.group) * columns + column, sums);
#else
    finish(FORWARD, sums, row, t.group, column);
#endif
}

// Runs DELIVER_ALL(checked). Inner tiles go unchecked, so that their epilogues' loads overlap.
#define DELIVER_TILE(t, DELIVER_ALL)                                       \
    if (t.row + TILE_ROWS <= rows && t.column + TILE_COLUMNS <= columns) { \
        DELIVER_ALL(false)                                                 \
    } else {                                                               \
        DELIVER_ALL(true)                                                  \
    }
