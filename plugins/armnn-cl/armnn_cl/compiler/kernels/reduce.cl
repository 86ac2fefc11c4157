// Folds each line into one element. The second dimension of the launch may cut the lines into
// parts of `part_length`; the output is then [part][line].

KERNEL(reduce) {
    TEAM_MEMORY(total_t);
    line_t line = own_line(FORWARD);
    const int part = get_global_id(1), skipped = part * part_length;
    line.start = INDEX(line, skipped);
    line.length = min(line.length - skipped, part_length);

    total_t total = identity;
    float lost = 0;
    EACH_POSITION(line) fold(FORWARD, &total, &lost, LOAD(input, INDEX(line, position)));
    ACROSS_TEAM(line, total, combined);
    if (line.member == 0 && line.number < line_count)
        STORE(output, part * line_count + line.number, folded(FORWARD, total, averaged));
}
