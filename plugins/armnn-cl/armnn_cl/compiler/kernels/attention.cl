// What the kernels of Attention share. Scores exist only for a tile of keys at a time: each query
// keeps its greatest score so far, and rescales its sums when that rises.
//
// Queries are [batch][count][heads][DEPTH], and the output is the same with VALUE_DEPTH. Keys and
// values are numbered through the past, [batch][key_heads][capacity], and then the new ones.

#define UNROLL _Pragma("unroll")
#define QUADS ((DEPTH + 3) / 4)
#define VALUE_QUADS ((VALUE_DEPTH + 3) / 4)

// The queries that a work-group takes, and the keys from `begin` to `end` that they may see.
typedef struct {
    int batch, head, first, past, begin, end, past_row, new_row, mask_row, mask_step;
} task_t;

INLINE task_t own_task(PARAMETERS, int tile_rows) {
    task_t t;
    t.batch = get_group_id(0);
    // The last queries see the most keys, so they start first.
    t.first = (tiles.value - 1 - peel(&t.batch, tiles)) * tile_rows;
    t.head = peel(&t.batch, heads);
#ifdef lengths_t
    t.past = clamp(lengths[t.batch], 0, *past);
#elif defined(past_t)
    t.past = *past;
#else
    t.past = 0;
#endif
    t.begin = window ? max(t.past + t.first - window + 1, 0) : 0;
    t.end = t.past + (causal ? min(length, min(t.first + tile_rows, count)) : length);
    const int key_head = divide(t.head, sharing);
    t.past_row = (t.batch * key_heads + key_head) * capacity;
    t.new_row = t.batch * key_heads * length + key_head * head_step;
#ifdef mask_t
    t.mask_row = t.batch * mask_strides[0] + t.head * mask_strides[1];
    t.mask_step = mask_has_rows ? mask_strides[2] : 0;
#endif
    return t;
}

// Queries and keys past the end repeat the last one, so that loads need no further check.
#define QUERY_ROW(t, query) ((t.batch * count + min(query, count - 1)) * heads.value + t.head)
#define NEW_ROW(t, key) (t.new_row + (min(key, t.end - 1) - t.past) * key_step)
#define PAST_ROW(t, key) (t.past_row + min(key, t.end - 1))
#define IS_PAST(t, key) (min(key, t.end - 1) < t.past)

// Four elements of a row of `width`, with zeros past its end.
#define ELEMENT(x, width, row, i) ((i) < width ? LOAD(x, (row) * width + (i)) : 0.0f)
#define QUAD(x, width, row, quad)                                                                \
    (width % 4 == 0                                                                              \
         ? LOAD4(x, (row) * width + 4 * (quad))                                                  \
         : (float4)(ELEMENT(x, width, row, 4 * (quad)), ELEMENT(x, width, row, 4 * (quad) + 1), \
                    ELEMENT(x, width, row, 4 * (quad) + 2), ELEMENT(x, width, row, 4 * (quad) + 3)))

#ifdef past_keys_t
#define CACHED_QUAD(x, width, t, key, quad)                           \
    (IS_PAST(t, key) ? QUAD(past_##x, width, PAST_ROW(t, key), quad) \
                     : QUAD(x, width, NEW_ROW(t, key), quad))
#else
#define CACHED_QUAD(x, width, t, key, quad) QUAD(x, width, NEW_ROW(t, key), quad)
#endif
#define KEY_QUAD(t, key, quad) CACHED_QUAD(keys, DEPTH, t, key, quad)
#define VALUE_QUAD(t, key, quad) CACHED_QUAD(values, VALUE_DEPTH, t, key, quad)

INLINE float4 multiply_add(float4 a, float4 b, float4 sums) {
#pragma OPENCL FP_CONTRACT ON
    return a * b + sums;
}

// The score of a key that exists and that the query sees.
INLINE float visible_score(PARAMETERS, task_t t, int query, int key, float product) {
    float score = product * scale;
    if (is_capped) score = softcap * saturating_tanh(score / softcap);
#ifdef mask_t
    const int at = t.mask_row + min(query, count - 1) * t.mask_step + key;
#ifdef kept_t
    score = kept[at] ? score : 0.0f;
#endif
    score += LOAD(mask, at);
#endif
    return score;
}

INLINE float score_of(PARAMETERS, task_t t, int query, int key, float product) {
    const int age = t.past + query - key;
    const bool hidden = key >= t.end || (causal && age < 0) || (window && age >= window);
    const float score = visible_score(FORWARD, t, query, min(key, t.end - 1), product);
    return hidden ? -INFINITY : score;
}

// Whether all keys before `end` exist, and each of the task's queries sees them.
INLINE bool sees_all(PARAMETERS, task_t t, int end) {
    return !window && end <= (causal ? min(t.end, t.past + t.first) : t.end);
}

// What to take from scores whose greatest is `peak`. Minus infinity less itself would be NaN.
INLINE float base_of(float peak) { return peak == -INFINITY ? 0.0f : peak; }

// Whether a query gives 0 for the sum of its powers. `guard` is 0, 1 or 2: "none", "empty", "all".
#define GIVES_ZERO(total) ((guard > 0 && (total) == 0) || (guard > 1 && isnan(total)))

INLINE void deliver(PARAMETERS, task_t t, int query, int quad, float4 sums, float total) {
    if (query >= count || quad >= VALUE_QUADS) return;
    const float4 mean = GIVES_ZERO(total) ? (float4)0 : sums / total;
    const int at = QUERY_ROW(t, query) * VALUE_DEPTH + 4 * quad;
    if (VALUE_DEPTH % 4 == 0) {
        STORE4(output, at, mean);
    } else {
        STORE(output, at, mean.x);
        if (4 * quad + 1 < VALUE_DEPTH) STORE(output, at + 1, mean.y);
        if (4 * quad + 2 < VALUE_DEPTH) STORE(output, at + 2, mean.z);
        if (4 * quad + 3 < VALUE_DEPTH) STORE(output, at + 3, mean.w);
    }
}
