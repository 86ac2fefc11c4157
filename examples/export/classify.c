/* Classifies a picture with a quantized ImageNet model, such as MobileNetV2.
 *
 *   armnn export mobilenet_v2_224_int8.tflite --name classifier -o build
 *   cc -I build classify.c build/libarmnn_classifier.a -lm -lpthread -o classify
 *   djpeg cat.jpg | ./classify imagenet_labels.txt
 *
 * The picture is a binary PPM with 8 bits a colour, as djpeg and ImageMagick write it.
 */
#include <stdio.h>
#include <stdlib.h>

#include "armnn_classifier.h"

static void fail(const char *problem) {
    fprintf(stderr, "classify: %s\n", problem);
    exit(1);
}

static uint8_t *allocate(size_t size) {
    uint8_t *memory = (uint8_t *)malloc(size);
    if (!memory) fail("there is no memory");
    return memory;
}

/* The next number of a PPM's header, and the one blank after it. */
static size_t read_number(void) {
    unsigned number;
    while (scanf("%5u", &number) != 1)
        if (getchar() != '#' || scanf("%*[^\n]") == EOF) fail("the picture's header is damaged");
    getchar();
    return number;
}

/* Each pixel of the result is the mean of the picture's pixels that it covers. */
static void read_picture(uint8_t *result, size_t rows, size_t columns) {
    if (getchar() != 'P' || getchar() != '6') fail("the picture is not a binary PPM");
    size_t width = read_number(), height = read_number();
    if (read_number() != 255 || !width || !height) fail("the picture must have 8 bits a colour");
    uint8_t *pixels = allocate(3 * width * height);
    if (fread(pixels, 3 * width, height, stdin) != height) fail("the picture is truncated");
    for (size_t index = 0; index < 3 * rows * columns; index++) {
        size_t row = index / 3 / columns, column = index / 3 % columns, sum = 0, count = 0;
        for (size_t y = row * height / rows; y * rows < (row + 1) * height; y++)
            for (size_t x = column * width / columns; x * columns < (column + 1) * width; x++) {
                sum += pixels[3 * (y * width + x) + index % 3];
                count++;
            }
        result[index] = (uint8_t)((sum + count / 2) / count);
    }
    free(pixels);
}

static void print_label(const char *path, size_t index) {
    FILE *labels = fopen(path, "r");
    if (!labels) fail("the labels cannot be read");
    for (int letter; (letter = getc(labels)) != EOF && (letter != '\n' || index--);)
        if (index == 0 && letter != '\n') putchar(letter);
    fclose(labels);
}

int main(int argc, char **argv) {
    const armnn_tensor_info *picture = &armnn_classifier_inputs[0];
    const armnn_tensor_info *classes = &armnn_classifier_outputs[0];
    if (argc != 2) fail("usage: classify LABELS < PICTURE.ppm");
    if (picture->dtype != ARMNN_UINT8 || picture->shape[3] != 3 || classes->dtype != ARMNN_UINT8 ||
        !classes->scale_count)
        fail("the model must take and give quantized uint8");

    uint8_t *pixels = allocate(picture->max_size), *scores = allocate(classes->max_size);
    read_picture(pixels, (size_t)picture->shape[1], (size_t)picture->shape[2]);

    armnn_classifier_instance *model;
    armnn_status status = armnn_classifier_create(&model, NULL);
    if (status != ARMNN_OK) fail(armnn_status_text(status));
    armnn_tensor input = {pixels, picture->max_size, {0}}, output = {scores, classes->max_size, {0}};
    if (armnn_classifier_run(model, &input, &output) != ARMNN_OK) fail(armnn_classifier_error(model));
    armnn_classifier_destroy(model);

    size_t best = 0;
    for (size_t index = 0; index < classes->max_size; index++)
        if (scores[index] > scores[best]) best = index;
    print_label(argv[1], best);
    printf(": %.2f\n", (double)(scores[best] - classes->zero_points[0]) * classes->scales[0]);
    free(pixels);
    free(scores);
    return 0;
}
