/* TFLite_Detection_PostProcess: decodes boxes, and keeps the best that do not overlap.
 *
 * It needs no scratch memory. Candidates are found in batches, best first, and each is checked
 * against the detections that are already in the outputs.
 */
#ifndef ETHOSUC_DETECTION_H
#define ETHOSUC_DETECTION_H

#include <stdbool.h>
#include <string.h>

#include "ethosuc/arithmetic.h"

typedef enum { ETHOSUC_FLOAT32, ETHOSUC_UINT8, ETHOSUC_INT8 } ethosuc_element_type;

/* A matrix with a row for each anchor. */
typedef struct {
  const void *data;
  ethosuc_element_type type;
  int32_t columns;
  float scale;
  int32_t zero_point;
} ethosuc_matrix;

typedef struct {
  ethosuc_matrix encodings, scores, anchors;
  int32_t anchor_count;
  int32_t classes; /* The last columns of `scores`; one before them is the background. */
  int32_t max_detections;
  int32_t rows_per_detection; /* A detection lists this many of its best classes. */
  int32_t max_per_class;      /* 0 if a box suppresses those of every class, not just its own. */
  float least_score, most_overlap;
  float encoding_scales[4]; /* y, x, height, width. */
} ethosuc_detector;

typedef struct {
  float *boxes, *classes, *scores, *count;
} ethosuc_detections;

/* `id` is an anchor, plus class * anchor_count where each class competes by itself. */
typedef struct {
  float score;
  int32_t id;
} ethosuc_candidate;

enum { ETHOSUC_CANDIDATE_BATCH = 48 };

static inline float ethosuc_matrix_at(const ethosuc_matrix *matrix, int32_t row, int32_t column) {
  const int32_t at = row * matrix->columns + column;
  if (matrix->type == ETHOSUC_FLOAT32) return ((const float *)matrix->data)[at];
  const int32_t value = matrix->type == ETHOSUC_INT8 ? ((const int8_t *)matrix->data)[at]
                                                     : ((const uint8_t *)matrix->data)[at];
  return (float)(value - matrix->zero_point) * matrix->scale;
}

static inline bool ethosuc_outranks(ethosuc_candidate a, ethosuc_candidate b) {
  return a.score > b.score || (a.score >= b.score && a.id < b.id);
}

static inline float ethosuc_class_score(const ethosuc_detector *d, int32_t anchor, int32_t label) {
  return ethosuc_matrix_at(&d->scores, anchor, d->scores.columns - d->classes + label);
}

/* Returns an anchor's best class among those that rank below `after`, or among all. */
static inline ethosuc_candidate ethosuc_next_class(const ethosuc_detector *d, int32_t anchor,
                                                   const ethosuc_candidate *after) {
  ethosuc_candidate best = {-INFINITY, d->classes};
  for (int32_t label = 0; label < d->classes; label++) {
    const ethosuc_candidate next = {ethosuc_class_score(d, anchor, label), label};
    if (ethosuc_outranks(next, best) && (!after || ethosuc_outranks(*after, next))) best = next;
  }
  return best;
}

/* Fills `batch`, in order, with the best candidates that rank below `after`; returns how many. */
static inline int ethosuc_next_batch(const ethosuc_detector *d, ethosuc_candidate after,
                                     ethosuc_candidate *batch) {
  const int32_t ids = d->anchor_count * (d->max_per_class ? d->classes : 1);
  int size = 0;
  for (int32_t id = 0; id < ids; id++) {
    ethosuc_candidate next = {0, id};
    next.score = d->max_per_class
                     ? ethosuc_class_score(d, id % d->anchor_count, id / d->anchor_count)
                     : ethosuc_next_class(d, id, NULL).score;
    if (!(next.score >= d->least_score && ethosuc_outranks(after, next))) continue;
    if (size == ETHOSUC_CANDIDATE_BATCH && !ethosuc_outranks(next, batch[size - 1])) continue;
    int place = size < ETHOSUC_CANDIDATE_BATCH ? size++ : size - 1;
    for (; place > 0 && ethosuc_outranks(next, batch[place - 1]); place--) {
      batch[place] = batch[place - 1];
    }
    batch[place] = next;
  }
  return size;
}

/* A box is its least y and x, then its greatest. The reference works in double here too. */
static inline void ethosuc_decode_box(const ethosuc_detector *d, int32_t anchor, float *box) {
  for (int axis = 0; axis < 2; axis++) {
    const double origin = (double)ethosuc_matrix_at(&d->anchors, anchor, axis);
    const double extent = (double)ethosuc_matrix_at(&d->anchors, anchor, axis + 2);
    const double shift = (double)ethosuc_matrix_at(&d->encodings, anchor, axis);
    const double growth = (double)ethosuc_matrix_at(&d->encodings, anchor, axis + 2);
    const volatile double moved = shift / (double)d->encoding_scales[axis] * extent;
    const float centre = (float)(moved + origin);
    const float half = (float)(0.5 * exp(growth / (double)d->encoding_scales[axis + 2]) * extent);
    box[axis] = centre - half;
    box[axis + 2] = centre + half;
  }
}

static inline float ethosuc_area(float top, float left, float bottom, float right) {
  return bottom > top && right > left ? ethosuc_unfused((bottom - top) * (right - left)) : 0;
}

/* Intersection over union. */
static inline float ethosuc_overlap(const float *a, const float *b) {
  const float both = ethosuc_area(fmaxf(a[0], b[0]), fmaxf(a[1], b[1]), fminf(a[2], b[2]),
                                  fminf(a[3], b[3]));
  const float each = ethosuc_area(a[0], a[1], a[2], a[3]) + ethosuc_area(b[0], b[1], b[2], b[3]);
  return both > 0 ? both / (each - both) : 0;
}

/* Adds a candidate as detection number `found`, unless the earlier ones suppress it. */
static inline bool ethosuc_admit(const ethosuc_detector *d, ethosuc_candidate candidate,
                                 const ethosuc_detections *out, int32_t found) {
  const int32_t anchor = candidate.id % d->anchor_count;
  ethosuc_candidate label = {candidate.score, candidate.id / d->anchor_count};
  int32_t row = 0, rivals = 0;
  float box[4];
  ethosuc_decode_box(d, anchor, box);
  for (; row < found * d->rows_per_detection; row += d->rows_per_detection) {
    if (d->max_per_class && (int32_t)out->classes[row] != label.id) continue;
    if (++rivals == d->max_per_class) return false;
    if (ethosuc_overlap(out->boxes + 4 * row, box) > d->most_overlap) return false;
  }
  for (int32_t rank = 0; rank < d->rows_per_detection && rank < d->classes; rank++, row++) {
    if (!d->max_per_class) label = ethosuc_next_class(d, anchor, rank ? &label : NULL);
    memcpy(out->boxes + 4 * row, box, sizeof box);
    out->classes[row] = (float)label.id;
    out->scores[row] = label.score;
  }
  return true;
}

/* The outputs must start as zeros. */
static inline void ethosuc_detect(const ethosuc_detector *d, const ethosuc_detections *out) {
  ethosuc_candidate batch[ETHOSUC_CANDIDATE_BATCH], last = {INFINITY, -1};
  int32_t found = 0;
  int size = ETHOSUC_CANDIDATE_BATCH;
  while (size == ETHOSUC_CANDIDATE_BATCH && found < d->max_detections) {
    size = ethosuc_next_batch(d, last, batch);
    for (int i = 0; i < size && found < d->max_detections; i++) {
      last = batch[i];
      found += ethosuc_admit(d, last, out, found);
    }
  }
  *out->count = (float)found;
}

#endif
