/* Stands in for libcuda. A "device" address faults on any access by the CPU; the bytes lie in a twin mapping.
 * Copies wait in a queue until the stream is synchronized, so a missing synchronization shows. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2 };
enum { ATTRIBUTE_CONTEXT = 1, ATTRIBUTE_MEMORY_TYPE = 2, MEMORY_TYPE_DEVICE = 2 };
enum { DEVICE_BYTES = 1 << 28, MOST_QUEUED = 1 << 12 };

static char *device, *twin;
static size_t used;
static struct { char *to, *from; size_t bytes; } queue[MOST_QUEUED];
static int queued;
static int copies_before_fault, faulty_copies, refused_copies, lacks_pinned;

/* After `after` more copies, `copies` of them fail. Gives how many have failed since the last call. */
int stand_in_fail_copies(int after, int copies) {
    int refused = refused_copies;
    copies_before_fault = after, faulty_copies = copies, refused_copies = 0;
    return refused;
}

int stand_in_deny_pinned(int deny) {
    lacks_pinned = deny;
    return SUCCESS;
}

static int on_device(uintptr_t address) { return device && address - (uintptr_t)device < DEVICE_BYTES; }
static char *reachable(uintptr_t address) { return on_device(address) ? twin + (address - (uintptr_t)device) : (char *)address; }

int cuInit(unsigned flags) {
    int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    device = mmap(NULL, DEVICE_BYTES, PROT_NONE, anonymous, -1, 0);
    twin = mmap(NULL, DEVICE_BYTES, PROT_READ | PROT_WRITE, anonymous, -1, 0);
    return flags || device == MAP_FAILED || twin == MAP_FAILED ? INVALID_VALUE : SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int ordinal) {
    *context = &device;
    return ordinal ? INVALID_VALUE : SUCCESS;
}

int cuCtxPushCurrent_v2(void *context) { return context == &device ? SUCCESS : INVALID_VALUE; }

int cuCtxPopCurrent_v2(void **context) { return cuDevicePrimaryCtxRetain(context, 0); }

int cuMemAlloc_v2(uintptr_t *address, size_t bytes) {
    if (bytes > DEVICE_BYTES - used) return OUT_OF_MEMORY;
    *address = (uintptr_t)device + used;
    used += (bytes + 255) / 256 * 256;
    return SUCCESS;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    (void)flags;
    return !lacks_pinned && (*memory = malloc(bytes)) ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFreeHost(void *memory) {
    free(memory);
    return queued ? INVALID_VALUE : SUCCESS;
}

int cuPointerGetAttribute(void *answer, int attribute, uintptr_t address) {
    if (!on_device(address)) return INVALID_VALUE;
    if (attribute == ATTRIBUTE_CONTEXT) return cuDevicePrimaryCtxRetain(answer, 0);
    *(unsigned *)answer = MEMORY_TYPE_DEVICE;
    return attribute == ATTRIBUTE_MEMORY_TYPE ? SUCCESS : INVALID_VALUE;
}

int cuStreamSynchronize(void *stream) {
    for (int i = 0; i < queued; i++) memcpy(queue[i].to, queue[i].from, queue[i].bytes);
    queued = 0;
    return stream ? INVALID_VALUE : SUCCESS;
}

int cuMemcpyAsync(uintptr_t to, uintptr_t from, size_t bytes, void *stream) {
    if (copies_before_fault-- <= 0 && refused_copies < faulty_copies) {
        refused_copies++;
        return INVALID_VALUE;
    }
    if (queued == MOST_QUEUED) cuStreamSynchronize(stream);
    queue[queued].to = reachable(to), queue[queued].from = reachable(from), queue[queued++].bytes = bytes;
    return SUCCESS;
}
