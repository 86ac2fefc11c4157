// The position of each line's first extreme element. A NaN beats every number.

typedef struct {
    PROMOTED value;  // Mesa 22 copies a struct wrongly if it has a gap before a member.
    int position;
} candidate;

INLINE candidate better(candidate a, candidate b, bool largest) {
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    const bool tie = a.value == b.value || (a_is_nan && b_is_nan);
    const bool b_is_ahead = b_is_nan || (largest ? b.value > a.value : b.value < a.value);
    const bool b_wins = tie ? b.position < a.position : b_is_ahead;
    const candidate winner = {b_wins ? b.value : a.value, b_wins ? b.position : a.position};
    return winner;
}
#define BETTER(a, b) better(a, b, finds_largest)

KERNEL(arg_min_max) {
    TEAM_MEMORY(candidate);
    const line_t line = own_line(FORWARD);
    candidate best = {LOAD(input, line.start), 0};
    EACH_POSITION(line) {
        const candidate next = {LOAD(input, INDEX(line, position)), position};
        best = BETTER(best, next);
    }
    ACROSS_TEAM(line, best, BETTER);
    if (line.member == 0 && line.length) output[line.number] = best.position;
}
