/* Two models take turns in one arena: one blocks, the other is polled. Exits with 0 if they
 * classify every picture correctly. */
#include <stdio.h>
#include <string.h>

#include "samples.h"
#include "vision.h"

VISION_DEFINE_MEMORY(memory);

/* Returns the class with the best score, or -1 after an error. */
static int best_class(ethosuc_status status, const int8_t *scores, int classes) {
  int best = 0;
  if (status != ETHOSUC_OK) {
    printf("error: %s\n", ethosuc_status_text(status));
    return -1;
  }
  for (int i = 1; i < classes; i++) {
    if (scores[i] > scores[best]) best = i;
  }
  return best;
}

static int classify_shape(const int8_t *picture) {
  memcpy(shapes_input0(&memory), picture, SHAPES_INPUT0_BYTES);
  return best_class(shapes_invoke(&memory), shapes_output0(&memory), SHAPES_OUTPUT0_ELEMENTS);
}

static int classify_stripes(const int8_t *picture) {
  ethosuc_run run;
  memcpy(stripes_input0(&memory), picture, STRIPES_INPUT0_BYTES);
  ethosuc_status status = stripes_start(&memory, &run);
  while (status == ETHOSUC_RUNNING) {
    /* Other work goes here, while the NPU is busy. */
    status = stripes_poll(&run);
  }
  return best_class(status, stripes_output0(&memory), STRIPES_OUTPUT0_ELEMENTS);
}

int main(void) {
  int wrong = 0;
  if (vision_init(&memory) != ETHOSUC_OK) return 1;

  for (int sample = 0; sample < STRIPES_SAMPLE_COUNT; sample++) {
    const int shape = classify_shape(shapes_samples[sample]);
    const int stripes = classify_stripes(stripes_samples[sample]);
    if (shape < 0 || stripes < 0) return 1;
    printf("pictures %d: a %s, and %s stripes\n", sample, shapes_class_names[shape],
           stripes_class_names[stripes]);
    wrong += (shape != shapes_sample_classes[sample]) + (stripes != stripes_sample_classes[sample]);
  }

  printf("%d wrong, in one arena of %d bytes instead of %d and %d\n", wrong, VISION_ARENA_BYTES,
         SHAPES_ARENA_BYTES, STRIPES_ARENA_BYTES);
  return wrong != 0;
}
