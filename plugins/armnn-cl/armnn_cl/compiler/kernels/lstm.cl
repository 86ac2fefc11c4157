// The steps of an LSTM. The columns are [gate][cell], with the gates input (unless cifg), forget,
// candidate and output. Peepholes are laid out likewise, without the candidate.

#define FORGET (1 - cifg)
#define CANDIDATE (2 - cifg)
#define OUTPUT (3 - cifg)

// State is rounded at each step to what its tensor can hold.
#define AS_STORED(x, real) JOIN(AS_STORED_, x##_access)(x, real)
#define AS_STORED_HALF(x, real) rounded_to_half(real)
#define AS_STORED_PLAIN(x, real) REAL(x, STORED(x, real))

INLINE float within(float x, float low, float high) { return x < low ? low : x > high ? high : x; }
INLINE float activated(float x) { return ACTIVATION; }

// A gate's value before its activation.
INLINE float gate(PARAMETERS, const state_t *sums, int number, int unit) {
    const int column = number * cells + unit;
    float sum = sums[column];
#ifdef layer_norm_t
    const state_t *all = sums + number * cells;
    float total = 0, energy = 0;
    for (int i = 0; i < cells; ++i) total += all[i];
    const float mean = total / cells;
    for (int i = 0; i < cells; ++i) energy += (all[i] - mean) * (all[i] - mean);
    sum = (sum - mean) * rsqrt(energy / cells + 1e-8f) * layer_norm[column];
#endif
    return sum + bias[column];
}
#define GATE(number) gate(FORWARD, sums, number, unit)

KERNEL(lstm) {
    STATE_MEMORY;
    const int batch = get_group_id(0), columns = (OUTPUT + 1) * cells;
    state_t *sums = memory, *cell = sums + columns, *result = cell + cells;
    state_t *hidden = result + cells;
    EACH(unit, cells) cell[unit] = LOAD_REAL(first_cell, batch * cells + unit);
    EACH(unit, outputs) hidden[unit] = LOAD_REAL(first_hidden, batch * outputs + unit);

    for (int step = 0; step < steps; ++step) {
        SYNCHRONIZE();
        EACH(column, columns) {
            float sum = projected[ROW(step) * columns + column] +
                        column_product(hidden, recurrent + column, outputs, columns);
#ifdef peephole_t
            if (column < CANDIDATE * cells) sum += cell[column % cells] * peephole[column];
#endif
            sums[column] = sum;
        }
        SYNCHRONIZE();
        EACH(unit, cells) {
            const float keep = sigmoid(GATE(FORGET));
            const float admit = cifg ? 1 - keep : sigmoid(GATE(0));
            const float next = keep * cell[unit] + admit * activated(GATE(CANDIDATE));
            cell[unit] = AS_STORED(last_cell, within(next, -cell_clip, cell_clip));
#ifdef peephole_t
            sums[OUTPUT * cells + unit] += cell[unit] * peephole[CANDIDATE * cells + unit];
#endif
        }
        SYNCHRONIZE();
        EACH(unit, cells) result[unit] = sigmoid(GATE(OUTPUT)) * activated(cell[unit]);
        SYNCHRONIZE();
        EACH(unit, outputs) {
#ifdef projection_t
            const float sum = column_product(result, projection + unit, cells, outputs);
            const float next = within(sum + projection_bias[unit], -projection_clip, projection_clip);
#else
            const float next = result[unit];
#endif
            hidden[unit] = AS_STORED(sequence, next);
            STORE_REAL(sequence, ROW(step) * outputs + unit, next);
        }
    }

    EACH(unit, cells) STORE_REAL(last_cell, batch * cells + unit, cell[unit]);
    EACH(unit, outputs) STORE_REAL(last_hidden, batch * outputs + unit, hidden[unit]);
}
