/* Feeds a network straight from a camera's larger frame, a few rows at a time. There is no input
 * tensor: each row is cropped, scaled and quantised when the network needs it. */
#include <stdio.h>
#include <string.h>

#include "by_rows.h"
#include "samples.h"

enum { SIDE = BY_ROWS_INPUT0_ROWS, SCALE = 4, FRAME_HEIGHT = 120, FRAME_WIDTH = 160 };
enum { TOP = (FRAME_HEIGHT - SCALE * SIDE) / 2, LEFT = (FRAME_WIDTH - SCALE * SIDE) / 2 };

typedef struct frame {
  uint8_t pixels[FRAME_HEIGHT][FRAME_WIDTH];
} frame;

BY_ROWS_DEFINE_MEMORY(memory);

/* Stands in for the camera: shows a sample, enlarged, in the middle of a dark frame. */
static void capture(frame *to, int sample) {
  memset(to, 0, sizeof *to);
  for (int y = 0; y < SCALE * SIDE; y++) {
    for (int x = 0; x < SCALE * SIDE; x++) {
      const int8_t value = shapes_samples[sample][y / SCALE * SIDE + x / SCALE];
      to->pixels[TOP + y][LEFT + x] = (uint8_t)(value + 128);
    }
  }
}

static int mean_of_square(const frame *from, size_t top, size_t left) {
  int sum = 0;
  for (size_t y = top; y < top + SCALE; y++) {
    for (size_t x = left; x < left + SCALE; x++) sum += from->pixels[y][x];
  }
  return sum / (SCALE * SCALE);
}

static bool give_rows(void *context, void *to, size_t first_row, size_t rows) {
  int8_t *next = (int8_t *)to;
  for (size_t row = first_row; row < first_row + rows; row++) {
    for (size_t column = 0; column < SIDE; column++) {
      const int pixel = mean_of_square((frame *)context, TOP + SCALE * row, LEFT + SCALE * column);
      *next++ = (int8_t)(pixel + BY_ROWS_INPUT0_ZERO_POINT);
    }
  }
  return true;
}

int main(void) {
  static frame latest;
  int right = 0;
  ethosuc_status status = by_rows_init(&memory);

  for (int sample = 0; sample < SHAPES_SAMPLE_COUNT && status == ETHOSUC_OK; sample++) {
    capture(&latest, sample);
    status = by_rows_invoke_rows(&memory, give_rows, &latest);

    const int8_t *scores = by_rows_output0(&memory);
    int best = 0;
    for (int i = 1; i < BY_ROWS_OUTPUT0_ELEMENTS; i++) {
      if (scores[i] > scores[best]) best = i;
    }
    right += status == ETHOSUC_OK && best == shapes_sample_classes[sample];
  }

  printf("%s: %d of %d right, in an arena of %d bytes\n", ethosuc_status_text(status), right,
         SHAPES_SAMPLE_COUNT, BY_ROWS_ARENA_BYTES);
  return right == SHAPES_SAMPLE_COUNT ? 0 : 1;
}
