/* A camera writes the next frame while the NPU reads this one. Neither frame is ever copied. */
#include <stdio.h>
#include <string.h>

#include "in_place.h"
#include "samples.h"

IN_PLACE_DEFINE_MEMORY(memory);

/* On a board these must lie where the arena does, or in other memory on the same port. */
static int8_t frames[2][ETHOSUC_PADDED(IN_PLACE_INPUT0_BYTES)] ETHOSUC_ALIGNED;
static int8_t scores[ETHOSUC_PADDED(IN_PLACE_OUTPUT0_BYTES)] ETHOSUC_ALIGNED;

/* Stands in for the camera's DMA. */
static void capture(int sample) {
  memcpy(frames[sample % 2], shapes_samples[sample % SHAPES_SAMPLE_COUNT], IN_PLACE_INPUT0_BYTES);
}

static ethosuc_status classify_while_capturing(int sample) {
  const void *const inputs[] = {frames[sample % 2]};
  void *const outputs[] = {scores};
  ethosuc_run run;
  const ethosuc_status status = in_place_start_io(&memory, inputs, outputs, &run);
  capture(sample + 1);
  return status == ETHOSUC_RUNNING ? ethosuc_wait(&run) : status;
}

int main(void) {
  int right = 0;
  ethosuc_status status = in_place_init(&memory);
  capture(0);

  for (int sample = 0; sample < SHAPES_SAMPLE_COUNT && status == ETHOSUC_OK; sample++) {
    status = classify_while_capturing(sample);

    int best = 0;
    for (int i = 1; i < IN_PLACE_OUTPUT0_ELEMENTS; i++) {
      if (scores[i] > scores[best]) best = i;
    }
    right += status == ETHOSUC_OK && best == shapes_sample_classes[sample];
  }

  printf("%s: %d of %d right\n", ethosuc_status_text(status), right, SHAPES_SAMPLE_COUNT);
  return right == SHAPES_SAMPLE_COUNT ? 0 : 1;
}
