/* Uses two exported models as a careless program might. It prints each status with its message. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "armnn_lookup.h"
#include "armnn_product.h"

#define CHECK(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

/* The test links with --wrap, so these count the library's allocations. */
static int allocations;
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
    return __real_calloc(count, size);
}

static void try_lookup(armnn_lookup_instance *model, armnn_tensor input, armnn_tensor output) {
    armnn_status status = armnn_lookup_run(model, &input, &output);
    printf("%d %s\n", (int)status, armnn_lookup_error(model));
}

/* Each row of the product is 256 sums of 256 equal numbers. */
static void *multiply(void *factor) {
    armnn_options options = {8, NULL, 0};
    armnn_product_instance *model;
    CHECK(armnn_product_create(&model, &options) == ARMNN_OK);
    size_t count = armnn_product_inputs[0].max_size / sizeof(float);
    float *x = (float *)malloc(count * sizeof *x), *y = (float *)malloc(count * sizeof *y);
    for (int run = 0; run < 20; run++) {
        float value = *(float *)factor * (float)run;
        for (size_t i = 0; i < count; i++) x[i] = value;
        armnn_tensor input = {x, count * sizeof *x, {0}}, output = {y, count * sizeof *y, {0}};
        CHECK(armnn_product_run(model, &input, &output) == ARMNN_OK);
        for (size_t i = 0; i < count; i++) CHECK(y[i] == 256 * value);
    }
    armnn_product_destroy(model);
    free(x);
    free(y);
    return NULL;
}

int main(void) {
    static char arena[ARMNN_LOOKUP_ARENA_SIZE + 1];
    armnn_options options = {1, arena + 1, sizeof arena - 2};
    armnn_lookup_instance *model;
    CHECK(armnn_lookup_create(NULL, NULL) == ARMNN_BAD_ARGUMENT);
    CHECK(armnn_lookup_create(&model, &options) == ARMNN_NO_MEMORY && !model);
    armnn_lookup_destroy(model);
    options.arena_size++;
    CHECK(armnn_lookup_create(&model, &options) == ARMNN_OK);

    int64_t indices[4] = {2, 0, 7, 1};
    float found[4];
    armnn_tensor input = {indices, 16, {2}}, output = {found, sizeof found, {0}}, other;
    CHECK(armnn_lookup_run(NULL, &input, &output) == ARMNN_BAD_ARGUMENT);
    CHECK(armnn_lookup_run(model, NULL, &output) == ARMNN_BAD_ARGUMENT);
    other = input, other.data = NULL, try_lookup(model, other, output);
    other = input, other.data = (char *)indices + 1, try_lookup(model, other, output);
    other = output, other.data = indices + 1, try_lookup(model, input, other);
    other = input, other.shape[0] = -1, try_lookup(model, other, output);
    other = input, other.shape[0] = 5, try_lookup(model, other, output);
    other = input, other.shape[0] = 3, try_lookup(model, other, output);
    other = output, other.size = 7, try_lookup(model, input, other);
    other = input, other.shape[0] = 4, other.size = 32, try_lookup(model, other, output);
    CHECK(armnn_lookup_run(model, &input, &output) == ARMNN_OK && !*armnn_lookup_error(model));
    CHECK(output.shape[0] == 2 && found[0] == 30 && found[1] == 10 && allocations == 0);
    armnn_lookup_destroy(model);
    puts(armnn_lookup_outputs[0].name);

    float factors[3] = {1, 2, 3};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, multiply, &factors[i]));
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    CHECK(allocations == 3);
    return 0;
}
