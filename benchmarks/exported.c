/* Runs a model of one input and one output on one thread, through one of three C libraries.
 *
 * It prints the clock after the first run, the times of further runs, and its peak memory. The
 * peers' wheels have their libraries but no headers, so this declares what it needs of them.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHECK(call) ((call) ? (puts("failed: " #call), exit(1)) : (void)0)

#if defined LITERT
typedef void *Handle;
int LiteRtCreateEnvironment(int, Handle, Handle *);
int LiteRtCreateModelFromFile(Handle, const char *, Handle *);
int LiteRtCreateOptions(Handle *);
int LiteRtSetOptionsHardwareAccelerators(Handle, int);
int LiteRtCreateCompiledModel(Handle, Handle, Handle, Handle *);
int LiteRtGetModelSignature(Handle, size_t, Handle *);
int LiteRtGetSignatureInputTensorByIndex(Handle, size_t, Handle *);
int LiteRtGetSignatureOutputTensorByIndex(Handle, size_t, Handle *);
int LiteRtGetRankedTensorType(Handle, Handle);
int LiteRtGetCompiledModelInputBufferRequirements(Handle, size_t, size_t, Handle *);
int LiteRtGetCompiledModelOutputBufferRequirements(Handle, size_t, size_t, Handle *);
int LiteRtCreateManagedTensorBufferFromRequirements(Handle, Handle, Handle, Handle *);
int LiteRtRunCompiledModel(Handle, size_t, size_t, Handle *, size_t, Handle *);

static Handle compiled, input, output;

static void start(char **arguments) {
    Handle environment, model, options, signature, tensor, needs;
    int64_t type[64];
    CHECK(LiteRtCreateEnvironment(0, NULL, &environment));
    CHECK(LiteRtCreateModelFromFile(environment, arguments[0], &model));
    CHECK(LiteRtCreateOptions(&options) || LiteRtSetOptionsHardwareAccelerators(options, 1));
    CHECK(LiteRtCreateCompiledModel(environment, model, options, &compiled));
    CHECK(LiteRtGetModelSignature(model, 0, &signature));
    CHECK(LiteRtGetSignatureInputTensorByIndex(signature, 0, &tensor));
    CHECK(LiteRtGetRankedTensorType(tensor, type));
    CHECK(LiteRtGetCompiledModelInputBufferRequirements(compiled, 0, 0, &needs));
    CHECK(LiteRtCreateManagedTensorBufferFromRequirements(environment, type, needs, &input));
    CHECK(LiteRtGetSignatureOutputTensorByIndex(signature, 0, &tensor));
    CHECK(LiteRtGetRankedTensorType(tensor, type));
    CHECK(LiteRtGetCompiledModelOutputBufferRequirements(compiled, 0, 0, &needs));
    CHECK(LiteRtCreateManagedTensorBufferFromRequirements(environment, type, needs, &output));
}

static void run(void) { CHECK(LiteRtRunCompiledModel(compiled, 0, 1, &input, 1, &output)); }

#elif defined ONNXRUNTIME
typedef void *Handle;
typedef Handle (*Function)();
Function **(**OrtGetApiBase(void))(unsigned);

/* Positions in OrtApi, which only ever grows at its end. */
enum { ENVIRONMENT = 3, SESSION = 7, RUN = 9, OPTIONS = 10, THREADS = 24, TENSOR = 49, MEMORY = 69 };
static Function *api;
static Handle session, input, output;
static char **names;

/* The arguments are the file, the input's and the output's names, a dtype, and a shape of four. */
static void start(char **arguments) {
    static char zeros[1 << 24];
    Handle environment, options, memory;
    int64_t shape[4];
    for (int axis = 0; axis < 4; axis++) shape[axis] = atoi(arguments[4 + axis]);
    api = (Function *)(*OrtGetApiBase())(16), names = arguments + 1;
    CHECK(api[ENVIRONMENT](3, "benchmark", &environment) || api[OPTIONS](&options));
    CHECK(api[THREADS](options, 1) || api[SESSION](environment, arguments[0], options, &session));
    CHECK(api[MEMORY](0, 0, &memory));
    CHECK(api[TENSOR](memory, zeros, sizeof zeros, shape, (size_t)4, atoi(arguments[3]), &input));
}

static void run(void) {
    CHECK(api[RUN](session, NULL, names, &input, (size_t)1, names + 1, (size_t)1, &output));
}

#else
#include "armnn_model.h"

static armnn_model_instance *model;
static armnn_tensor input, output;

static void start(char **arguments) {
    (void)arguments;
    input.data = calloc(input.size = armnn_model_inputs[0].max_size, 1);
    output.data = calloc(output.size = armnn_model_outputs[0].max_size, 1);
    CHECK(armnn_model_create(&model, NULL));
}

static void run(void) { CHECK(armnn_model_run(model, &input, &output)); }
#endif

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int count, char **arguments) {
    (void)count;
    start(arguments + 1);
    run();
    printf("%f\n", milliseconds());
    for (int round = 0; round < 21; round++) {
        double before = milliseconds();
        run();
        printf("%f\n", milliseconds() - before);
    }
    char line[256];
    long kibibytes;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %ld", &kibibytes) == 1) printf("%ld\n", kibibytes);
    return 0;
}
