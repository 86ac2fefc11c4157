// A chain of elementwise layers. The host writes LOAD_OPERANDS, which declares and loads the
// operands of the output elements from `index`, and OPERANDS, which lists those of one lane.

KERNEL(elementwise) {
    const int index = LANES * get_global_id(0);
    if (index >= count) return;
    LOAD_OPERANDS
    output_value results[LANES];
    EACH_LANE results[lane] = formula(FORWARD OPERANDS);
    STORE_LANES(output, index, results);
}
