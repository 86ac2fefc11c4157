// Running sums. Each member of a team takes one stretch of the line, and starts from the totals
// of the stretches before it.

#if input_is_float
#define total_t float
#else
#define total_t ulong
#endif
#define STEP_INDEX(step) INDEX(line, reverse ? line_length - 1 - (step) : (step))

KERNEL(cumulative_sum) {
    TEAM_MEMORY(total_t);
    const line_t line = own_line(FORWARD);
    const int stretch = (line_length + TEAM - 1) / TEAM;
    const int first = line.member * stretch, end = min(first + stretch, line.length);

    total_t total = 0;
#if TEAM > 1
    const int item = get_local_id(0);
    total_t own = 0;
    for (int step = first; step < end; ++step) own += LOAD(input, STEP_INDEX(step));
    shares[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int back = line.member; back; --back) total += shares[item - back * MATE_DISTANCE];
#endif
    for (int step = first; step < end; ++step) {
        const total_t before = total;
        total += LOAD(input, STEP_INDEX(step));
        STORE(output, STEP_INDEX(step), exclusive ? before : total);
    }
}
