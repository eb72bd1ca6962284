/* A mock of NVIDIA's two libraries, with two cards of 1000 MiB. It computes nothing.
 *
 * A file named CARD-PID in $MOCK_GPU holds the MiB that a process has taken. Other files there
 * switch on a condition: `broken`, `mig`, `unlike`, `throttled`, `container` or `exclusive`.
 * NVML lists the cards against the order of their addresses, and card 1 supports no power figure.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CARDS = 2, SIZE_MIB = 1000, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9 };
typedef unsigned long long bytes;
typedef struct { unsigned pid; bytes used; unsigned gpu_instance, compute_instance; } process;

/* Handles 1 and 2 are the cards; 3 and 4 are the MIG slices of the second. */
static const char *UUIDS[] = {
    "", "GPU-aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "GPU-bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb",
    "MIG-cccccccc-cccc-cccc-cccc-cccccccccccc", "MIG-dddddddd-dddd-dddd-dddd-dddddddddddd"};

static int is(const char *condition) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("MOCK_GPU"), condition);
  return access(path, F_OK) == 0;
}

static unsigned processes(long card, process *found) {
  unsigned count = 0, pid, mib;
  char path[4096];
  long own;
  DIR *folder = opendir(getenv("MOCK_GPU"));
  for (struct dirent *entry; (entry = readdir(folder));) {
    if (sscanf(entry->d_name, "%ld-%u", &own, &pid) != 2 || own != card - 1) continue;
    snprintf(path, sizeof path, "/proc/%u/exe", pid);
    if (access(path, F_OK)) continue;
    snprintf(path, sizeof path, "%s/%s", getenv("MOCK_GPU"), entry->d_name);
    FILE *file = fopen(path, "r");
    if (fscanf(file, "%u", &mib) == 1)
      found[count++] = (process){pid + 5000000 * is("container"), (bytes)mib << 20};
    fclose(file);
  }
  closedir(folder);
  return count;
}

static bytes used(long card) {
  process found[64];
  bytes sum = 0;
  for (unsigned n = processes(card, found); n--;) sum += found[n].used;
  return sum;
}

int nvmlInitWithFlags(int flags) { return is("broken") ? NO_DRIVER : 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = CARDS, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *card) { return *card = CARDS - index, 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *card) {
  for (*card = 1; *card <= 4; ++*card)
    if (!strcmp(uuid, UUIDS[*card])) return 0;
  return NOT_FOUND;
}
int nvmlDeviceGetUUID(long card, char *uuid, unsigned size) { return !strcpy(uuid, UUIDS[card]); }
int nvmlDeviceGetName(long card, char *name, unsigned size) {
  return !strcpy(name, card == 2 && is("unlike") ? "Faster Mock" : "Mock");
}
int nvmlDeviceGetPciInfo_v3(long card, unsigned *info) { return info[5] = 0xe0 + card, 0; }
int nvmlDeviceGetMigMode(long card, unsigned *now, unsigned *next) {
  return card == 2 && is("mig") ? (*now = *next = 1, 0) : NOT_SUPPORTED;
}
int nvmlDeviceGetMaxMigDeviceCount(long card, unsigned *count) { return *count = 7, 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(long card, unsigned index, long *slice) {
  return *slice = 3 + index, index < 2 ? 0 : NOT_FOUND;
}
int nvmlDeviceGetGpuInstanceId(long slice, unsigned *id) { return *id = slice, 0; }
int nvmlDeviceGetComputeInstanceId(long slice, unsigned *id) { return *id = 0, 0; }
int nvmlDeviceGetComputeMode(long card, unsigned *mode) { return *mode = 3 * is("exclusive"), 0; }
int nvmlDeviceGetMemoryInfo(long card, bytes *memory) {
  memory[0] = (bytes)SIZE_MIB << 20, memory[2] = used(card), memory[1] = memory[0] - memory[2];
  return 0;
}
int nvmlDeviceGetComputeRunningProcesses_v3(long card, unsigned *count, process *found) {
  process room[64];
  *count = processes(card, found ? found : room);
  return *count && !found ? TOO_SMALL : 0;
}
int nvmlDeviceGetUtilizationRates(long card, unsigned *rates) { return rates[0] = 90, 0; }
int nvmlDeviceGetClockInfo(long card, int kind, unsigned *mhz) { return *mhz = 1500 * kind, 0; }
int nvmlDeviceGetPowerUsage(long card, unsigned *milliwatts) {
  return card == 1 ? (*milliwatts = 200000, 0) : NOT_SUPPORTED;
}
/* Old drivers have only the first name for this, and future ones only the second. */
#ifdef OLD_DRIVER
int nvmlDeviceGetCurrentClocksThrottleReasons(long card, bytes *reasons) {
#else
int nvmlDeviceGetCurrentClocksEventReasons(long card, bytes *reasons) {
#endif
  return *reasons = is("throttled") ? 0x4 : 0x1, 0;
}

static int shown[CARDS], shown_count = -1, active;
static long long clock_ns, queued_ns;

/* Of CUDA_VISIBLE_DEVICES it reads only UUIDs. Without it, the "faster" card comes first. */
int cuInit(unsigned flags) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  shown_count = 0;
  for (int card = CARDS; card; card--)
    if (!visible || strstr(visible, UUIDS[card])) shown[shown_count++] = card;
  return 0;
}
int cuDeviceGetCount(int *count) { return *count = shown_count, shown_count < 0 ? 3 : 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { return !memset(uuid, 0x99 + 0x11 * shown[device], 16); }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
  return *is_active = active && !device, 0;
}
int cuDevicePrimaryCtxRetain(void **context, int device) { return 0; }
int cuCtxPushCurrent_v2(void *context) { return 0; }
int cuCtxPopCurrent_v2(void **context) { return 0; }
int cuCtxSynchronize(void) { return clock_ns += queued_ns, queued_ns = 0; }

/* What a framework would do, on the first device that it sees. */
int mockAllocate(unsigned mib) {
  char path[4096];
  cuInit(0);
  if (!shown_count) return 0;
  if ((used(shown[0]) >> 20) + mib > SIZE_MIB) return 2;
  snprintf(path, sizeof path, "%s/%d-%d", getenv("MOCK_GPU"), shown[0] - 1, getpid());
  FILE *file = fopen(path, "w");
  fprintf(file, "%u", mib);
  return active = 1, fclose(file);
}
int mockLaunch(int ms) { return *(active ? &queued_ns : &clock_ns) += ms * 1000000LL, 0; }
long long mockClock(void) { return clock_ns; }
