/* Classifies pictures of shapes on the NPU. Exits with 0 if it gets them all right. */
#include <stdio.h>
#include <string.h>

#include "samples.h"
#include "shapes.h"

SHAPES_DEFINE_MEMORY(memory);

static int failed(ethosuc_status status) {
  if (status != ETHOSUC_OK) printf("error: %s\n", ethosuc_status_text(status));
  return status != ETHOSUC_OK;
}

int main(void) {
  int right = 0;
  if (failed(shapes_init(&memory))) return 1;

  for (int sample = 0; sample < SHAPES_SAMPLE_COUNT; sample++) {
    memcpy(shapes_input0(&memory), shapes_samples[sample], SHAPES_INPUT0_BYTES);
    if (failed(shapes_invoke(&memory))) return 1;

    const int8_t *scores = shapes_output0(&memory);
    int best = 0;
    for (int i = 1; i < SHAPES_OUTPUT0_ELEMENTS; i++) {
      if (scores[i] > scores[best]) best = i;
    }
    const float probability = SHAPES_OUTPUT0_SCALE * (float)(scores[best] - SHAPES_OUTPUT0_ZERO_POINT);
    printf("picture %d: %s (%d%%)\n", sample, shapes_class_names[best], (int)(100 * probability));
    right += best == shapes_sample_classes[sample];
  }

  printf("%d of %d right, in an arena of %d bytes\n", right, SHAPES_SAMPLE_COUNT, SHAPES_ARENA_BYTES);
  return right == SHAPES_SAMPLE_COUNT ? 0 : 1;
}
