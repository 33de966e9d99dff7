/* The layout of an image: a model that `ethosuc compile --emit image` writes for loading at run time.
 *
 * Fields are little-endian, and offsets count from the image's first byte unless they say otherwise.
 * The header comes first, then the NPU's weights and payloads, then the tensors and the steps.
 */
#ifndef ETHOSUC_IMAGE_FORMAT_H
#define ETHOSUC_IMAGE_FORMAT_H

#include <stdint.h>

#define ETHOSUC_IMAGE_MAGIC UINT32_C(0x49435545) /* "EUCI" */
#define ETHOSUC_IMAGE_VERSION 1
#define ETHOSUC_IMAGE_MOST_RANK 8

/* The bytes are read in place, whatever type they were stored through. */
#define ETHOSUC_IMAGE_RECORD struct __attribute__((may_alias))

typedef ETHOSUC_IMAGE_RECORD ethosuc_image_header {
  uint32_t magic;
  uint32_t version;
  uint32_t image_bytes;
  uint32_t checksum; /* The CRC-32 of all that follows it. */
  uint32_t npu;      /* Such as ETHOSUC_U55_128. */
  uint8_t settings;  /* The driver's, as ETHOSUC_SETTINGS packs them. */
  uint8_t ports;     /* Likewise two bits for each setting: whether port 0 is right, and port 1. */
  uint16_t reserved;
  uint32_t arena_bytes;
  uint32_t fast_bytes;
  uint32_t tables; /* The offset of the inputs. The outputs and the two lists of steps follow. */
  uint16_t input_count;
  uint16_t output_count;
  uint16_t init_steps;
  uint16_t invoke_steps;
  uint8_t source_sha256[32]; /* Of the model that it was compiled from. */
  char name[52];             /* Ends in a NUL. */
} ethosuc_image_header;

/* The first five are those of ethosuc_type. */
enum {
  ETHOSUC_IMAGE_INT8,
  ETHOSUC_IMAGE_UINT8,
  ETHOSUC_IMAGE_INT16,
  ETHOSUC_IMAGE_FLOAT32,
  ETHOSUC_IMAGE_INT32,
  ETHOSUC_IMAGE_INT64,
  ETHOSUC_IMAGE_BOOL,
  ETHOSUC_IMAGE_TYPES
};

typedef ETHOSUC_IMAGE_RECORD ethosuc_image_tensor {
  uint32_t offset; /* In the arena. */
  uint32_t bytes;
  uint32_t type;
  float scale;
  int32_t zero_point;
  uint32_t rank;
  uint32_t shape[ETHOSUC_IMAGE_MOST_RANK];
} ethosuc_image_tensor;

/* The start of a job's payload, in the format of Arm's driver. The commands run from here to its end. */
typedef ETHOSUC_IMAGE_RECORD ethosuc_image_payload {
  uint32_t magic;    /* "COP1" */
  uint8_t configure; /* 1: the driver compares `npu` with its own. */
  uint8_t npu[11];
  uint32_t skip[3];  /* 5 each, which aligns the commands. */
  uint8_t execute;   /* 2 */
  uint8_t words_high;
  uint16_t words_low;
} ethosuc_image_payload;

enum { ETHOSUC_IMAGE_JOB, ETHOSUC_IMAGE_FILL, ETHOSUC_IMAGE_CONVERT };

/* Elements in the arena, of which a step says how many. */
typedef ETHOSUC_IMAGE_RECORD ethosuc_image_operand {
  uint32_t offset;
  uint32_t type;
  int32_t zero_point;
} ethosuc_image_operand;

typedef ETHOSUC_IMAGE_RECORD ethosuc_image_step {
  uint32_t kind;
  union {
    struct {
      uint32_t payload, payload_bytes;
      uint32_t weights, weights_bytes; /* Up to the last payload's end, for the cache's sake. */
      uint32_t number;
    } job;
    struct {
      uint32_t offset, bytes, value; /* In the arena. */
    } fill;
    struct {
      uint32_t count;
      ethosuc_image_operand in, out;
      float scale; /* If one of the two is a float: the other's. */
      union {
        struct {
          float leading, rest;
        } inverse; /* From floats: 1 / scale as ethosuc_steps takes it, or zeros. */
        struct {
          int32_t multiplier, shift;
        } ratio; /* Between integers: that of their scales. */
      } by;
    } convert;
  } as;
} ethosuc_image_step;

#endif
