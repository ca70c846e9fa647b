/* The shim's interface to the operating system. linux.c and windows.c each implement it. */
#ifndef ACUTANCE_SYSTEM_H
#define ACUTANCE_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

enum {
    /* How long `receive_bytes` waits. */
    POLL_INTERVAL_MILLISECONDS = 50,
    /* How long a suspended worker can block a host's thread. */
    SEND_TIMEOUT_SECONDS = 10,
    ERROR_TEXT_BYTES = 512,
};

/* One action's private connection to the worker, and the shared memory for its pixels. */
typedef struct Connection Connection;

/* Return the contents of file `name` in the bundle's Resources directory, or NULL on failure. The caller frees them. */
char *read_resource(const char *name, size_t *size);

/* Connect to the worker, starting it with `command` if necessary. On failure, return NULL and set UTF-8 `error_text`.
 */
Connection *open_connection(char *const command[], char error_text[ERROR_TEXT_BYTES]);
void close_connection(Connection *connection);
/* Terminate the worker of `connection` or, if that is NULL, whichever worker is running. */
void stop_worker(const Connection *connection);

bool send_bytes(Connection *connection, const void *bytes, size_t size);
/* Return the number of bytes received, 0 if none arrived in the poll interval, or -1 if the worker has exited. */
long receive_bytes(Connection *connection, void *bytes, size_t size);
bool write_shared_memory(Connection *connection, size_t offset, const void *bytes, size_t size);
bool read_shared_memory(Connection *connection, size_t offset, void *bytes, size_t size);

double get_monotonic_seconds(void);

#endif
