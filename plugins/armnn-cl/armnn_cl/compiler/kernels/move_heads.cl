// Several copies of tensors of rank 4 in one launch, each with or without a rotary embedding.
// MOVES has a MOVE for each, whose buffers and values end in its number.

#define OFFSET(strides, n) (a * strides##n##_0 + b * strides##n##_1 + c * strides##n##_2)

#define COPIED(n) LOAD(source##n, index)

// An element of the first `width` is turned with its partner, which comes after or before it.
#define ROTATED(n)                                                                              \
    (d < width##n ? COPIED(n) * LOAD(cos##n, OFFSET(table, n) + d) +                             \
                        (LEADS(n) ? -LOAD(source##n, index + APART(n))                          \
                                  : LOAD(source##n, index - APART(n))) *                        \
                            LOAD(sin##n, OFFSET(table, n) + d)                                  \
                  : COPIED(n))
#define APART(n) (interleaved##n ? 1 : width##n / 2)
#define LEADS(n) (interleaved##n ? d % 2 == 0 : d < width##n / 2)

#define ANEW(n, number) STORE(target##n, OFFSET(step, n) + d, number)

// After the past of a cache, as far as that has room. POSITION is b or c.
#ifdef lengths_t
#define START clamp(lengths[a], 0, *past)
#else
#define START *past
#endif
#define APPENDED(n, number)                                                     \
    if (START + POSITION < capacity)                                           \
    STORE(target##n, OFFSET(step, n) + START * size##n##_3.value + d, number)

#ifdef TEAM
// Inside attend_one.cl, a work-group makes all positions of the one head that it will read. Groups
// that share a head store the same values.
#define MOVE(n, read, write, own_head, heads_first)                                        \
    for (int i = item; i < (heads_first ? size##n##_2 : size##n##_1).value * size##n##_3.value; \
         i += TEAM) {                                                                      \
        int position = i;                                                                  \
        const int d = peel(&position, size##n##_3), a = t.batch;                           \
        const int b = heads_first ? own_head : position, c = heads_first ? position : own_head; \
        const int index = ((a * size##n##_1.value + b) * size##n##_2.value + c) * size##n##_3.value + d; \
        const float element = read(n);                                                     \
        write(n, element);                                                                 \
    }
#define QUERY_HEAD t.head
#define KEY_HEAD divide(t.head, sharing)

#else
#define MOVE(n, read, write, own_head, heads_first)                     \
    if (get_global_id(1) == n && index < count##n) {                    \
        int a = index;                                                  \
        const int d = peel(&a, size##n##_3), c = peel(&a, size##n##_2); \
        const int b = peel(&a, size##n##_1);                            \
        const float element = read(n);                                  \
        write(n, element);                                              \
    }

KERNEL(move_heads) {
    const int index = get_global_id(0);
    MOVES
}
#endif
