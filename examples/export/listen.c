/* Streams sound through a wake-word model of microWakeWord, with no heap.
 *
 *   armnn export okay_nabu.tflite --name wake_word -o build
 *   cc -I build listen.c build/libarmnn_wake_word.a -lm -lpthread -o listen
 *   arecord -q -t raw -f S16_LE -r 16000 | ./listen
 *
 * The model takes 30 ms at a time, as three frames of 40 features. It keeps the past as state.
 * The features are those of TensorFlow's micro frontend, computed in floating point.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "armnn_wake_word.h"

enum { RATE = 16000, WINDOW = 480, HOP = 160, POINTS = 512, BANDS = 40, FRAMES = 3, RECENT = 5 };
static const double PI = 3.14159265358979323846, THRESHOLD = 0.9;

static double mel(double hertz) { return 1127 * log1p(hertz / 700); }

/* The energy in triangular bands from 125 to 7,500 Hz. The first and the last are spare. */
static void measure_bands(const int16_t *samples, double energies[BANDS + 2]) {
    double windowed[WINDOW];
    for (int i = 0; i < WINDOW; i++)
        windowed[i] = samples[i] * (0.5 - 0.5 * cos(2 * PI * (i + 0.5) / WINDOW));
    for (int bin = 0; bin < POINTS / 2; bin++) {
        double place = (mel((double)bin * RATE / POINTS) - mel(125)) / (mel(7500) - mel(125)) * (BANDS + 1);
        if (place < 0 || place >= BANDS + 1) continue;
        /* Goertzel's algorithm gives one bin of the Fourier transform. */
        double factor = 2 * cos(2 * PI * bin / POINTS), last = 0, earlier = 0;
        for (int i = 0; i < WINDOW; i++) {
            double next = windowed[i] + factor * last - earlier;
            earlier = last;
            last = next;
        }
        double energy = fmax(last * last + earlier * earlier - factor * last * earlier, 0);
        int band = (int)place;
        energies[band] += (band + 1 - place) * energy;
        energies[band + 1] += (place - band) * energy;
    }
}

/* Steady noise is subtracted, and what is left is measured against it. */
static void make_features(const int16_t *samples, int8_t *features) {
    static double noise[BANDS];
    const armnn_tensor_info *input = &armnn_wake_word_inputs[0];
    double energies[BANDS + 2] = {0};
    measure_bands(samples, energies);
    for (int band = 0; band < BANDS; band++) {
        double signal = sqrt(energies[band + 1]);
        noise[band] += (band % 2 ? 0.06 : 0.025) * (signal - noise[band]);
        double ratio = fmax(signal - noise[band], 0.05 * signal) / pow(noise[band] + 80, 0.95);
        double level = floor(64 * (ratio < 2 ? ratio * ratio / 4 : ratio - 1));
        double feature = level > 0 ? 2.5 * log(8 * level) : 0;
        features[band] = (int8_t)fmin(round(feature / input->scales[0]) + (double)input->zero_points[0], 127);
    }
}

static int read_frames(int8_t features[FRAMES][BANDS]) {
    static int16_t samples[WINDOW];
    for (int frame = 0; frame < FRAMES; frame++) {
        memmove(samples, samples + HOP, (WINDOW - HOP) * sizeof *samples);
        if (fread(samples + WINDOW - HOP, sizeof *samples, HOP, stdin) != HOP) return 0;
        make_features(samples, features[frame]);
    }
    return 1;
}

int main(void) {
    static char arena[ARMNN_WAKE_WORD_ARENA_SIZE];
    armnn_options options = {1, arena, sizeof arena};
    armnn_wake_word_instance *model;
    armnn_status status = armnn_wake_word_create(&model, &options);

    int8_t features[FRAMES][BANDS];
    uint8_t score;
    armnn_tensor input = {features, sizeof features, {0}}, output = {&score, sizeof score, {0}};
    double recent[RECENT] = {0}, highest = 0;
    int was_heard = 0;
    for (long step = 0; status == ARMNN_OK && read_frames(features); step++) {
        if ((status = armnn_wake_word_run(model, &input, &output)) != ARMNN_OK) break;
        recent[step % RECENT] = score * armnn_wake_word_outputs[0].scales[0];
        double mean = 0;
        for (int i = 0; i < RECENT; i++) mean += recent[i] / RECENT;
        if (mean > THRESHOLD && !was_heard) {
            printf("wake word at %.2f s\n", (double)(step + 1) * FRAMES * HOP / RATE);
            fflush(stdout);
        }
        was_heard = mean > (was_heard ? THRESHOLD / 2 : THRESHOLD);
        highest = fmax(highest, mean);
    }
    armnn_wake_word_destroy(model);
    if (status != ARMNN_OK) {
        fprintf(stderr, "listen: %s\n", armnn_status_text(status));
        return 1;
    }
    printf("highest probability: %.2f\n", highest);
    return 0;
}
