/* Damages images at random, and uses whichever the loader accepts. The sanitizers judge.
 *
 *   fuzz SEED TRIALS IMAGE...
 *
 * Half of the trials mend the checksum, as a faulty writer would. It prints how many images opened,
 * and fails if one did whose checksum should have stopped it.
 */
#include <stdio.h>
#include <stdlib.h>

#include "ethosuc/image.h"
#include "ethosuc/port.h"

enum { MOST_BYTES = 1 << 18, MOST_IMAGES = 8 };

static uint64_t state;
static volatile uint32_t sink;

static uint32_t random_below(uint32_t limit) {
  state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return (uint32_t)(state >> 32) % limit;
}

static void touch(const void *bytes, size_t size) {
  if (size) sink += ((const uint8_t *)bytes)[0] + ((const uint8_t *)bytes)[size - 1];
}

/* A port that reads what Arm's driver and its hooks would, following the payload's lengths. */
ethosuc_status ethosuc_port_start(ethosuc_run *run) {
  const uint8_t *action = run->job->payload + 4;
  while (action < run->job->payload + run->job->payload_bytes) {
    const size_t words = action[0] == 2 ? (size_t)action[1] << 16 | action[3] << 8 | action[2] : 0;
    const size_t bytes = action[0] == 1 ? 12 : 4 + 4 * words;
    touch(action, bytes);
    action += bytes;
  }
  for (int i = 0; i < run->regions; i++) touch((void *)(uintptr_t)run->bases[i], run->sizes_bytes[i]);
  sink += (uint32_t)strlen(ethosuc_model_name(run));
  run->npu = run;
  return ETHOSUC_OK;
}
ethosuc_status ethosuc_port_wait(ethosuc_run *run, bool block) { return (void)run, (void)block, ETHOSUC_OK; }
void ethosuc_port_stop(ethosuc_run *run) { (void)run; }
void ethosuc_port_release(ethosuc_run *run) { (void)run; }

/* Exactly as large as asked, so that the sanitizer sees the first byte beyond. */
static void *allocate(size_t size, size_t alignment) {
  void *block = NULL;
  return size <= MOST_BYTES && posix_memalign(&block, alignment, size ? size : 1) == 0 ? block : NULL;
}

static void use(const ethosuc_image *image) {
  const size_t arena = image->model.arena_bytes, fast = image->model.fast_bytes;
  const ethosuc_memory memory = {allocate(arena, 32), arena, allocate(fast, 32), fast};
  if (ethosuc_image_init(image, &memory) == ETHOSUC_OK) {
    for (size_t i = 0; i < image->header->input_count; i++) {
      memset(ethosuc_image_input(image, &memory, i), (int)random_below(256), image->inputs[i].bytes);
    }
    ethosuc_image_invoke(image, &memory);
    for (size_t i = 0; i < image->header->output_count; i++) {
      touch(ethosuc_image_output(image, &memory, i), image->outputs[i].bytes);
    }
  }
  free(memory.arena);
  free(memory.fast);
}

/* Most damage goes where the offsets are: the header, the payloads' starts and the tables. */
static void damage(uint8_t *bytes, uint32_t size, uint32_t tables) {
  static const uint32_t edges[] = {0, 1, 2, 3, 8, 16, 32, 0xffff, INT32_MAX, 1u << 31, ~0u - 15, ~0u};
  const uint32_t places[] = {random_below(48), tables + random_below(size - tables), random_below(size)};
  uint32_t at = places[random_below(3)] / 4 * 4, word;
  memcpy(&word, bytes + at, 4);
  if (random_below(4) == 0 && word < size - 32) at = (word + random_below(32)) / 4 * 4;
  memcpy(&word, bytes + at, 4);
  const uint32_t choices[] = {edges[random_below(12)], word + random_below(65) - 32,
                              word ^ 1u << random_below(32), size + random_below(65) - 32};
  memcpy(bytes + at, &choices[random_below(4)], 4);
}

int main(int count, char **words) {
  static uint8_t originals[MOST_IMAGES][MOST_BYTES] ETHOSUC_ALIGNED, draft[MOST_BYTES];
  const long trials = atol(words[2]);
  long opened = 0;
  state = (uint64_t)atol(words[1]);
  for (int i = 3; i < count; i++) {
    FILE *file = fopen(words[i], "rb");
    if (!fread(originals[i - 3], 1, MOST_BYTES, file) || fclose(file)) return 2;
  }
  for (long trial = 0; trial < trials; trial++) {
    const ethosuc_image_header *original = (const void *)originals[random_below((uint32_t)count - 3)];
    const bool mended = random_below(2);
    uint32_t size = original->image_bytes, declared;
    memcpy(draft, original, size);
    for (uint32_t n = 1 + random_below(4); n > 0; n--) damage(draft, size, original->tables);
    if (random_below(8) == 0) size = random_below(size);
    memcpy(&declared, draft + 8, 4);
    if (mended && declared >= 16 && declared <= size) {
      const uint32_t checksum = ethosuc_crc(0, draft + 16, declared - 16);
      memcpy(draft + 12, &checksum, 4);
    }
    ethosuc_image image;
    uint8_t *const bytes = memcpy(allocate(size, 16), draft, size);
    if (ethosuc_image_open(&image, bytes, size) == ETHOSUC_OK) {
#ifndef ETHOSUC_IMAGE_SKIP_CHECKSUM
      if (!mended && memcmp(bytes, original, original->image_bytes) != 0) return 1;
#endif
      opened++;
      use(&image);
    }
    free(bytes);
  }
  printf("%ld\n", opened);
  return 0;
}
