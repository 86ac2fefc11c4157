// Work along the middle axis of a tensor [outer][length][inner]. A team of TEAM work items shares
// each line, and a work-group of GROUP holds whole teams. Neighbouring items read neighbouring
// elements: they are team mates if ALONG_MEMORY, and else work on neighbouring lines.

#define TEAMS (GROUP / TEAM)
#define MATE_DISTANCE (ALONG_MEMORY ? 1 : TEAMS)

typedef struct {
    int number;  // among all lines
    int member;  // this item's place in its team
    int start;   // the index of the first element
    int length;  // 0 past the last line, where items only keep the barriers company
} line_t;

INLINE line_t own_line(PARAMETERS) {
    const int item = get_local_id(0);
    line_t line;
    line.number = get_group_id(0) * TEAMS + (ALONG_MEMORY ? item / TEAM : item % TEAMS);
    line.member = ALONG_MEMORY ? item % TEAM : item / TEAMS;
    line.length = line.number < line_count ? line_length : 0;
    int outer = min(line.number, line_count - 1);
    const int offset = peel(&outer, inner);
    line.start = outer * line_length * inner.value + offset;
    return line;
}

// Loops over this item's share of the positions, whose elements lie at INDEX(line, position).
// If a share is known to have at most SHARE positions, the loop is unrolled, and `own` counts them.
#ifdef SHARE
#define EACH_POSITION(line)                                                       \
    _Pragma("unroll") for (int own = 0, position = line.member; own < SHARE;      \
                           ++own, position += TEAM) if (position < line.length)
#else
#define EACH_POSITION(line) \
    for (int position = line.member; position < line.length; position += TEAM)
#endif
#define INDEX(line, position) (line.start + (position) * inner.value)

// ACROSS_TEAM gives every member the combination of the team's `value`s. The whole work-group must
// come to it, in a kernel that begins with TEAM_MEMORY.
#if TEAM == 1
#define TEAM_MEMORY(type)
#define ACROSS_TEAM(line, value, combine)
#elif defined(IN_WARPS)
// Teams lie within NVIDIA's warps, whose lanes can read each other's registers. Only for floats.
#define TEAM_MEMORY(type)
#define ACROSS_TEAM(line, value, combine)                                  \
    _Pragma("unroll") for (int reach = TEAM / 2; reach; reach /= 2) {      \
        float mates;                                                       \
        __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"          \
                         : "=f"(mates)                                     \
                         : "f"(value), "r"(reach));                        \
        value = combine(value, mates);                                     \
    }
#else
#define TEAM_MEMORY(type) __local type shares[GROUP]
#define ACROSS_TEAM(line, value, combine)                                          \
    do {                                                                           \
        const int item = get_local_id(0);                                          \
        shares[item] = value;                                                      \
        barrier(CLK_LOCAL_MEM_FENCE);                                              \
        for (int reach = TEAM / 2; reach; reach /= 2) {                            \
            if (line.member < reach)                                               \
                shares[item] = combine(shares[item], shares[item + reach * MATE_DISTANCE]); \
            barrier(CLK_LOCAL_MEM_FENCE);                                          \
        }                                                                          \
        value = shares[item - line.member * MATE_DISTANCE];                        \
        barrier(CLK_LOCAL_MEM_FENCE);                                              \
    } while (0)
#endif

#define PLUS(a, b) ((a) + (b))

// Declares `sum`, of the float expression `term` over the whole line.
#define LINE_SUM(sum, line, term)                                 \
    float sum = 0, sum##_lost = 0;                                \
    EACH_POSITION(line) add_compensated(&sum, &sum##_lost, term); \
    ACROSS_TEAM(line, sum, PLUS)
