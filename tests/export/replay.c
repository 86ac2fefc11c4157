/* Makes the calls in its standard input to the model "m", and writes the outputs of each.
 * A tensor is its size in bytes, ARMNN_MAX_RANK sizes, and its elements. */
#include <stdio.h>
#include <stdlib.h>

#include "armnn_m.h"

static int read_tensor(armnn_tensor *tensor) {
    if (!fread(&tensor->size, sizeof tensor->size, 1, stdin)) return 0;
    tensor->data = realloc(tensor->data, tensor->size + 1);
    return fread(tensor->shape, sizeof tensor->shape, 1, stdin) &&
           fread(tensor->data, 1, tensor->size, stdin) == tensor->size;
}

int main(void) {
    static armnn_tensor inputs[ARMNN_M_INPUT_COUNT], outputs[ARMNN_M_OUTPUT_COUNT];
    armnn_options options = {ARMNN_M_MAX_THREADS, NULL, 0};
    armnn_m_instance *model;
    armnn_status status = armnn_m_create(&model, &options);
    if (status != ARMNN_OK) {
        fprintf(stderr, "%s\n", armnn_status_text(status));
        return 1;
    }
    for (int i = 0; i < ARMNN_M_OUTPUT_COUNT; i++) {
        outputs[i].size = armnn_m_outputs[i].max_size;
        outputs[i].data = calloc(outputs[i].size + 1, 1);
    }
    for (;;) {
        for (int i = 0; i < ARMNN_M_INPUT_COUNT; i++)
            if (!read_tensor(&inputs[i])) return 0;
        if (armnn_m_run(model, inputs, outputs) != ARMNN_OK) {
            fprintf(stderr, "%s\n", armnn_m_error(model));
            return 1;
        }
        for (int i = 0; i < ARMNN_M_OUTPUT_COUNT; i++) {
            fwrite(&outputs[i].size, sizeof outputs[i].size, 1, stdout);
            fwrite(outputs[i].shape, sizeof outputs[i].shape, 1, stdout);
            fwrite(outputs[i].data, 1, outputs[i].size, stdout);
        }
    }
}
