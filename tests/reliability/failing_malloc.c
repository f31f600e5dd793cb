/* Preloaded, it refuses one chosen allocation among those of at least `large_bytes`. */
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);

size_t large_bytes = -1;
/* The large allocation that takes this from 1 to 0 fails. */
atomic_long countdown;

static int fails(size_t bytes) { return bytes >= large_bytes && countdown-- == 1; }

void *malloc(size_t bytes) { return fails(bytes) ? NULL : __libc_malloc(bytes); }

void *calloc(size_t count, size_t size) {
    return fails(count * size) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t bytes) { return fails(bytes) ? NULL : __libc_realloc(block, bytes); }

int posix_memalign(void **block, size_t alignment, size_t bytes) {
    *block = fails(bytes) ? NULL : __libc_memalign(alignment, bytes);
    return *block ? 0 : ENOMEM;
}
