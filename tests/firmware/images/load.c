/* Loads image0.bin, image1.bin and so on into one slot. Each runs on what the file `inputs` holds,
 * first blocking and then, after another init, polling. The results go to `outputs`. */
#include <stdio.h>

#include "ethosuc/image.h"

static uint8_t slot[128 * 1024] ETHOSUC_ALIGNED, arena[64 * 1024] ETHOSUC_ALIGNED;
static uint8_t fast[32 * 1024] ETHOSUC_ALIGNED;
static const ethosuc_memory memory = {arena, sizeof arena, fast, sizeof fast};

static ethosuc_status infer(const ethosuc_image *image, bool polling, FILE *in, FILE *out) {
  ethosuc_run run;
  for (size_t i = 0; i < image->header->input_count; i++) {
    void *const to = ethosuc_image_input(image, &memory, i);
    if (!fread(to, image->inputs[i].bytes, 1, in)) return ETHOSUC_ERROR_NO_MEMORY;
  }
  ethosuc_status status =
      polling ? ethosuc_image_start(image, &memory, &run) : ethosuc_image_invoke(image, &memory);
  while (status == ETHOSUC_RUNNING) status = ethosuc_poll(&run);
  for (size_t i = 0; i < image->header->output_count; i++) {
    fwrite(ethosuc_image_output(image, &memory, i), image->outputs[i].bytes, 1, out);
  }
  return status;
}

static ethosuc_status load_and_run(FILE *file, FILE *in, FILE *out) {
  ethosuc_image image;
  const size_t size = fread(slot, 1, sizeof slot, file);
  fclose(file);
  ETHOSUC_TRY(ethosuc_image_open(&image, slot, size));
  printf("%s ", image.header->name);
  for (int round = 0; round < 2; round++) {
    memset(arena, 0xa5, sizeof arena);
    ETHOSUC_TRY(ethosuc_image_init(&image, &memory));
    for (int i = 0; i < INFERENCES; i++) ETHOSUC_TRY(infer(&image, round, in, out));
  }
  return ETHOSUC_OK;
}

int main(void) {
  FILE *in = fopen("inputs", "rb"), *out = fopen("outputs", "wb"), *file;
  for (char name[] = "image0.bin"; (file = fopen(name, "rb")); name[5]++) {
    puts(ethosuc_status_text(load_and_run(file, in, out)));
  }
  return fclose(in) || fclose(out);
}
