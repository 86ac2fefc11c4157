// What LSTM and GRU share. One work-group takes a sequence through all its steps, and `projected`
// [batch][steps][columns] already holds the input's share of each gate.

// STATE_MEMORY declares `memory`, this group's STATE_SIZE floats: local ones where they fit.
#ifdef scratch_t
// Volatile, because `restrict` would let a compiler keep these values across a barrier.
#define state_t volatile __global float
#define STATE_MEMORY state_t *memory = scratch + get_group_id(0) * state_size
#define SYNCHRONIZE() barrier(CLK_GLOBAL_MEM_FENCE)
#else
#define state_t __local float
#define STATE_MEMORY state_t memory[STATE_SIZE]
#define SYNCHRONIZE() barrier(CLK_LOCAL_MEM_FENCE)
#endif

// An index always falls to the same work item.
#define EACH(i, count) for (int i = get_local_id(0); i < (count); i += GROUP)

// The row of `projected` and of the output that a step works on.
#define ROW(step) (get_group_id(0) * steps + (reverse ? steps - 1 - (step) : (step)))

INLINE float sigmoid(float x) { return 1 / (1 + exp(-x)); }

// `vector` times one column of weights [depth][pitch].
INLINE float column_product(const state_t *vector, __global const float *column, int depth,
                            int pitch) {
#pragma OPENCL FP_CONTRACT ON
    float sum = 0;
    _Pragma("unroll 8") for (int i = 0; i < depth; ++i) sum += vector[i] * column[i * pitch];
    return sum;
}
