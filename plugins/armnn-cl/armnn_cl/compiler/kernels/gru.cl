// The steps of a GRU. The columns are [gate][cell], with the gates update, reset and new.

#define INPUT(column) (projected[ROW(step) * 3 * cells + (column)] + bias[column])
#define RECALLED(vector, column) \
    (column_product(vector, recurrent + (column), cells, 3 * cells) + recurrent_bias[column])

KERNEL(gru) {
    STATE_MEMORY;
    const int batch = get_group_id(0);
    state_t *update = memory, *reset = update + cells, *next = reset + cells;
    state_t *hidden = next + cells;
    EACH(unit, cells) hidden[unit] = LOAD(first_hidden, batch * cells + unit);

    for (int step = 0; step < steps; ++step) {
        SYNCHRONIZE();
        EACH(column, 2 * cells) {
            const float gate = sigmoid(INPUT(column) + RECALLED(hidden, column));
            const bool scales_state = column >= cells && !linear_before_reset;
            memory[column] = scales_state ? gate * hidden[column - cells] : gate;
        }
        SYNCHRONIZE();
        EACH(unit, cells) {
            const int column = 2 * cells + unit;
            const float recalled = RECALLED(linear_before_reset ? hidden : reset, column);
            const float scaled = linear_before_reset ? reset[unit] * recalled : recalled;
            next[unit] = (1 - update[unit]) * saturating_tanh(INPUT(column) + scaled) +
                         update[unit] * hidden[unit];
        }
        SYNCHRONIZE();
        EACH(unit, cells) {
            hidden[unit] = next[unit];
            STORE(sequence, ROW(step) * cells + unit, next[unit]);
        }
    }

    EACH(unit, cells) STORE(last_hidden, batch * cells + unit, hidden[unit]);
}
