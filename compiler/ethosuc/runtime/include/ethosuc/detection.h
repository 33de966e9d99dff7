/* TFLite_Detection_PostProcess: decodes boxes, and keeps the best that do not overlap.
 *
 * It needs no scratch memory. Candidates are found in batches, best first, and each is checked
 * against the detections that are already in the outputs.
 */
#ifndef ETHOSUC_DETECTION_H
#define ETHOSUC_DETECTION_H

#include "ethosuc/rows.h"
#include "ethosuc/strict_floats.h"

/* A matrix with a row for each anchor. */
typedef struct {
  const void *data;
  ethosuc_type type; /* Floats or bytes. */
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

static inline float ethosuc_real(const ethosuc_matrix *matrix, int32_t stored) {
  return (float)(stored - matrix->zero_point) * matrix->scale;
}

static inline float ethosuc_matrix_at(const ethosuc_matrix *matrix, int32_t row, int32_t column) {
  const int32_t at = row * matrix->columns + column;
  if (matrix->type == ETHOSUC_FLOAT32) return ((const float *)matrix->data)[at];
  const ethosuc_type type = matrix->type == ETHOSUC_INT8 ? ETHOSUC_INT8 : ETHOSUC_UINT8;
  return ethosuc_real(matrix, ethosuc_load(matrix->data, type, at));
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

/* The best candidates so far, in order, among those that rank below `after`. */
typedef struct {
  ethosuc_candidate after, best[ETHOSUC_CANDIDATE_BATCH];
  int size;
  float bar; /* No lower score can join them. */
} ethosuc_batch;

static inline void ethosuc_offer(ethosuc_batch *batch, float score, int32_t id) {
  const ethosuc_candidate next = {score, id};
  ethosuc_candidate *const last = &batch->best[ETHOSUC_CANDIDATE_BATCH - 1];
  const bool is_full = batch->size == ETHOSUC_CANDIDATE_BATCH;
  if (!(score >= batch->bar && ethosuc_outranks(batch->after, next))) return;
  if (is_full && !ethosuc_outranks(next, *last)) return;
  ethosuc_candidate *place = is_full ? last : &batch->best[batch->size++];
  for (; place > batch->best && ethosuc_outranks(next, place[-1]); place--) place[0] = place[-1];
  *place = next;
  if (batch->size == ETHOSUC_CANDIDATE_BATCH) batch->bar = last->score;
}

/* Offers an anchor's candidates, of which the best has this score. */
static inline void ethosuc_offer_anchor(const ethosuc_detector *d, ethosuc_batch *batch,
                                        int32_t anchor, float score) {
  if (!d->max_per_class) ethosuc_offer(batch, score, anchor);
  for (int32_t label = 0; d->max_per_class && label < d->classes; label++) {
    ethosuc_offer(batch, ethosuc_class_score(d, anchor, label), anchor + label * d->anchor_count);
  }
}

/* The scale is above zero, so bytes are in the order of their scores, and few need converting. */
ETHOSUC_INLINE void ethosuc_offer_bytes(const ethosuc_detector *d, ethosuc_batch *batch,
                                        ethosuc_type type) {
  const int32_t anchors = d->anchor_count, classes = d->classes, columns = d->scores.columns;
  const uint8_t *const first = (const uint8_t *)d->scores.data + columns - classes;
  int32_t too_low = INT32_MIN;
  for (int32_t anchor = 0; anchor < anchors; anchor++) {
    const int32_t best = ethosuc_extreme(classes, first + anchor * columns, type, true);
    if (best <= too_low) continue;
    const float score = ethosuc_real(&d->scores, best);
    if (score < batch->bar) too_low = best;
    if (score >= batch->bar) ethosuc_offer_anchor(d, batch, anchor, score);
  }
}

static inline void ethosuc_offer_floats(const ethosuc_detector *d, ethosuc_batch *batch) {
  const int32_t classes = d->classes, columns = d->scores.columns;
  for (int32_t anchor = 0; anchor < d->anchor_count; anchor++) {
    const float *const row = (const float *)d->scores.data + (anchor + 1) * columns - classes;
    float best = -INFINITY;
    for (int32_t label = 0; label < classes; label++) best = row[label] > best ? row[label] : best;
    if (best >= batch->bar) ethosuc_offer_anchor(d, batch, anchor, best);
  }
}

static inline void ethosuc_fill_batch(const ethosuc_detector *d, ethosuc_batch *batch) {
  batch->size = 0;
  batch->bar = d->least_score;
  if (d->scores.type == ETHOSUC_FLOAT32) ethosuc_offer_floats(d, batch);
  if (d->scores.type == ETHOSUC_INT8) ethosuc_offer_bytes(d, batch, ETHOSUC_INT8);
  if (d->scores.type == ETHOSUC_UINT8) ethosuc_offer_bytes(d, batch, ETHOSUC_UINT8);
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
  const ethosuc_candidate above_all = {INFINITY, -1};
  ethosuc_batch batch;
  int32_t found = 0;
  batch.after = above_all;
  do {
    ethosuc_fill_batch(d, &batch);
    for (int i = 0; i < batch.size && found < d->max_detections; i++) {
      batch.after = batch.best[i];
      found += ethosuc_admit(d, batch.best[i], out, found);
    }
  } while (batch.size == ETHOSUC_CANDIDATE_BATCH && found < d->max_detections);
  *out->count = (float)found;
}

#endif
