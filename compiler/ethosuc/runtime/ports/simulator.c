/* Hands jobs to `ethosuc simulate`, from a host program or, by semihosting, from QEMU.
 *
 * The server leaves two pipes open in the command that it runs. Every field is a little-endian
 * uint64. A request is a magic number, a count, and that many blocks of (address, size, bytes): the
 * payload, then each region. The reply is blocks to store, ended by (status, 0).
 *
 * As under Arm's driver, a job holds an NPU until it is released, and others wait for it.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ethosuc/port.h"

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#elif ETHOSUC_HOSTED
#include <sched.h>
#endif

#define REQUEST_MAGIC UINT64_C(0x3153554f48544521)

enum { NPU_ALIGNMENT = 16, WORD_BYTES = 4 };
enum { ACTION_CHECK_TARGET = 1, ACTION_COMMANDS = 2, ACTION_PADDING = 5 };

typedef struct simulated_npu {
  const ethosuc_run *run; /* Null while the NPU is free. */
  const int *thread;      /* Each has its own errno. */
  bool polled;
} simulated_npu;

/* The simulator reaches all memory through either port. */
const char ethosuc_needs_config_select_c_or_npu_macros = 0;

static simulated_npu npus[ETHOSUC_MOST_NPUS];
static bool pipes_in_use;

/* Unless the firmware declares its NPU, the simulator becomes whichever a payload names. */
static bool names_another_npu(const uint8_t *configuration) {
  const int product = configuration[3] >> 4, family = product == 0 ? 55 : product == 1 ? 65 : 85;
  const int npu = 10000 * family + (1 << (configuration[0] & 15));
  (void)npu;
  return ETHOSUC_NPU_DIFFERS(npu);
}

/* The checks that Arm's driver makes of a payload. */
static bool payload_is_valid(const uint8_t *payload, size_t bytes) {
  size_t offset = WORD_BYTES;
  if (bytes < WORD_BYTES || bytes % WORD_BYTES != 0 || memcmp(payload, "COP1", 4) != 0) return false;
  while (offset < bytes) {
    const uint8_t *const action = payload + offset;
    offset += WORD_BYTES;
    if (action[0] == ACTION_CHECK_TARGET) {
      offset += 2 * WORD_BYTES;
      if (offset > bytes || names_another_npu(action + WORD_BYTES)) return false;
    } else if (action[0] == ACTION_COMMANDS) {
      const size_t words = (size_t)action[1] << 16 | (size_t)action[3] << 8 | action[2];
      if ((uintptr_t)(payload + offset) % NPU_ALIGNMENT != 0) return false;
      offset += words * WORD_BYTES;
    } else if (action[0] != ACTION_PADDING) {
      return false;
    }
  }
  return offset == bytes;
}

static bool job_is_valid(const ethosuc_run *run) {
  for (int region = 0; region < run->regions; region++) {
    if (run->bases[region] % NPU_ALIGNMENT != 0) return false;
  }
  return payload_is_valid(run->job->payload, run->job->payload_bytes);
}

/* Moves all of `bytes`, however short each transfer is. */
static bool transfer(int pipe_end, bool sending, uintptr_t address, size_t bytes) {
  while (bytes > 0) {
    const long moved = sending ? (long)write(pipe_end, (const void *)address, bytes)
                               : (long)read(pipe_end, (void *)address, bytes);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    address += (size_t)moved;
    bytes -= (size_t)moved;
  }
  return true;
}

static bool send_pair(int requests, uint64_t first, uint64_t second) {
  const uint64_t pair[2] = {first, second};
  return transfer(requests, true, (uintptr_t)pair, sizeof pair);
}

static bool send_block(int requests, uintptr_t address, size_t bytes) {
  return send_pair(requests, address, bytes) && transfer(requests, true, address, bytes);
}

static bool send_request(int requests, const ethosuc_run *run) {
  bool sent = send_pair(requests, REQUEST_MAGIC, 1 + (uint64_t)run->regions) &&
              send_block(requests, (uintptr_t)run->job->payload, run->job->payload_bytes) &&
              send_block(requests, (uintptr_t)run->job->weights, run->job->weights_bytes);
  for (int region = ETHOSUC_REGION_ARENA; sent && region < run->regions; region++) {
    sent = send_block(requests, (uintptr_t)run->bases[region], run->sizes_bytes[region]);
  }
  return sent;
}

static ethosuc_status receive_reply(int replies) {
  uint64_t pair[2];
  while (transfer(replies, false, (uintptr_t)pair, sizeof pair)) {
    if (pair[1] == 0) return pair[0] == 0 ? ETHOSUC_OK : ETHOSUC_ERROR_JOB_FAILED;
    if (!transfer(replies, false, (uintptr_t)pair[0], (size_t)pair[1])) break;
  }
  return ETHOSUC_ERROR_NO_NPU;
}

#ifdef _WIN32
/* No path leads to an inherited pipe here, so the environment has its handle. */
static int open_pipe(bool sending) {
  const char *const number = getenv(sending ? "ETHOSUC_REQUEST_HANDLE" : "ETHOSUC_REPLY_HANDLE");
  const HANDLE self = GetCurrentProcess();
  HANDLE copy;
  if (!number || !DuplicateHandle(self, (HANDLE)(intptr_t)atol(number), self, &copy, 0, FALSE,
                                  DUPLICATE_SAME_ACCESS)) {
    return -1;
  }
  return _open_osfhandle((intptr_t)copy, O_BINARY | (sending ? O_WRONLY : O_RDONLY));
}
#else
static int open_pipe(bool sending) {
  return sending ? open("/dev/fd/200", O_WRONLY) : open("/dev/fd/201", O_RDONLY);
}
#endif

static ethosuc_status exchange(const ethosuc_run *run) {
  ethosuc_status status = ETHOSUC_ERROR_NO_NPU;
  const int replies = open_pipe(false);
  if (replies >= 0) {
    const int requests = open_pipe(true);
    if (requests >= 0) {
      if (send_request(requests, run)) status = receive_reply(replies);
      close(requests);
    }
    close(replies);
  }
  return status;
}

static void let_other_threads_run(void) {
#ifdef _WIN32
  SwitchToThread();
#elif ETHOSUC_HOSTED
  sched_yield();
#endif
}

/* Where a board would hang, a test should end. */
static void die_of_deadlock(void) {
  static const char message[] = "ethosuc: deadlock: a thread waits for an NPU that it holds\n";
  transfer(STDERR_FILENO, true, (uintptr_t)message, sizeof message - 1);
  _exit(EXIT_FAILURE);
}

static simulated_npu *reserve(const ethosuc_run *run) {
  for (;; let_other_threads_run()) {
    int held_by_this_thread = 0;
    for (simulated_npu *npu = npus; npu < npus + ETHOSUC_MOST_NPUS; npu++) {
      if (ethosuc_claim(&npu->run, run)) {
        ETHOSUC_STORE(npu->thread, &errno);
        npu->polled = false;
        return npu;
      }
      held_by_this_thread += ETHOSUC_LOAD(npu->thread) == &errno;
    }
    if (held_by_this_thread == ETHOSUC_MOST_NPUS) die_of_deadlock();
  }
}

ethosuc_status ethosuc_port_start(ethosuc_run *run) {
  run->npu = reserve(run);
  return job_is_valid(run) ? ETHOSUC_OK : ETHOSUC_ERROR_JOB_REJECTED;
}

/* A job stays busy for one poll, so that firmware which reads outputs too early fails here as it
 * would on a board. */
ethosuc_status ethosuc_port_wait(ethosuc_run *run, bool block) {
  simulated_npu *const npu = (simulated_npu *)run->npu;
  ethosuc_status status;
  if (!block && !npu->polled) {
    npu->polled = true;
    return ETHOSUC_RUNNING;
  }
  while (__atomic_test_and_set(&pipes_in_use, __ATOMIC_ACQUIRE)) let_other_threads_run();
  status = exchange(run);
  __atomic_clear(&pipes_in_use, __ATOMIC_RELEASE);
  return status;
}

/* Nothing runs between polls. */
void ethosuc_port_stop(ethosuc_run *run) { (void)run; }

void ethosuc_port_release(ethosuc_run *run) {
  simulated_npu *const npu = (simulated_npu *)run->npu;
  ETHOSUC_STORE(npu->thread, (const int *)NULL);
  __atomic_store_n(&npu->run, (const ethosuc_run *)NULL, __ATOMIC_RELEASE);
}
