/* Processes, sockets and shared memory on Linux. The sockets are unnamed pairs, which nothing else can connect to. */
#define _GNU_SOURCE
#include "system.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct Connection {
    int socket, memory;
    /* The value of `worker_generation` when the connection was opened. */
    unsigned generation;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int control_socket = -1;
static pid_t worker_pid, parent_pid;
static unsigned worker_generation;

char *read_resource(const char *name, size_t *size) {
    Dl_info library;
    char path[PATH_MAX];
    if (!dladdr(&control_socket, &library)) return NULL;
    const char *slash = strrchr(library.dli_fname, '/');
    snprintf(path, sizeof path, "%.*s../Resources/%s", slash ? (int)(slash + 1 - library.dli_fname) : 0,
             library.dli_fname, name);
    FILE *file = fopen(path, "rbe");
    if (!file) return NULL;
    struct stat status;
    char *bytes = fstat(fileno(file), &status) ? NULL : malloc(status.st_size + 1);
    if (bytes) *size = fread(bytes, 1, status.st_size, file);
    fclose(file);
    return bytes;
}

/* Return the environment without the host's library, Python and colour settings, which would break another
 * interpreter. The caller frees the array. */
static char **copy_clean_environment(void) {
    static const char *const excluded_prefixes[] = {"LD_LIBRARY_PATH=", "LD_PRELOAD=", "PYTHON", "OCIO="};
    size_t count = 0, kept_count = 0;
    while (environ[count]) count++;
    char **environment = calloc(count + 1, sizeof *environment);
    for (size_t index = 0; environment && index < count; index++) {
        bool is_kept = true;
        for (size_t prefix_index = 0; prefix_index < sizeof excluded_prefixes / sizeof *excluded_prefixes;
             prefix_index++)
            is_kept &=
                strncmp(environ[index], excluded_prefixes[prefix_index], strlen(excluded_prefixes[prefix_index])) != 0;
        if (is_kept) environment[kept_count++] = environ[index];
    }
    return environment;
}

static int start_worker_locked(char *const command[]) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets)) return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
    char **environment = copy_clean_environment();
    int error = environment ? posix_spawn(&worker_pid, command[0], &actions, NULL, command, environment) : ENOMEM;
    free(environment);
    posix_spawn_file_actions_destroy(&actions);
    close(sockets[1]);
    if (error) {
        close(sockets[0]);
        return error;
    }
    control_socket = sockets[0];
    parent_pid = getpid();
    worker_generation++;
    return 0;
}

static void stop_worker_locked(void) {
    if (control_socket < 0) return;
    close(control_socket);
    control_socket = -1;
    /* A host may have reaped the worker already, and a forked child of the host does not own it. */
    if (parent_pid != getpid() || waitpid(worker_pid, NULL, WNOHANG)) return;
    kill(worker_pid, SIGKILL);
    while (waitpid(worker_pid, NULL, 0) < 0 && errno == EINTR) continue;
}

/* Send the descriptors `socket` and `memory` to the worker. Return 0 or an errno value. */
static int send_descriptors(int socket, int memory) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(2 * sizeof(int))];
    } rights;
    memset(&rights, 0, sizeof rights);
    struct iovec token = {"+", 1};
    struct msghdr message = {
        .msg_iov = &token, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    rights.header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(2 * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), (int[]){socket, memory}, 2 * sizeof(int));
    return sendmsg(control_socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? errno : 0;
}

static Connection *report_error(int error, char error_text[ERROR_TEXT_BYTES]) {
    snprintf(error_text, ERROR_TEXT_BYTES, "%s", strerror(error));
    return NULL;
}

Connection *open_connection(char *const command[], char error_text[ERROR_TEXT_BYTES]) {
    int sockets[2];
    Connection *connection = malloc(sizeof *connection);
    if (!connection || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets)) {
        report_error(errno, error_text);
        free(connection);
        return NULL;
    }
    *connection = (Connection){sockets[0], memfd_create("acutance", MFD_CLOEXEC), 0};
    int error = connection->memory < 0 ? errno : 0;
    setsockopt(sockets[0], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){SEND_TIMEOUT_SECONDS, 0}, sizeof(struct timeval));

    pthread_mutex_lock(&lock);
    if (!error && (control_socket < 0 || send_descriptors(sockets[1], connection->memory))) {
        stop_worker_locked();
        error = start_worker_locked(command);
        if (!error) error = send_descriptors(sockets[1], connection->memory);
    }
    connection->generation = worker_generation;
    pthread_mutex_unlock(&lock);

    close(sockets[1]);
    if (error) close_connection(connection);
    return error ? report_error(error, error_text) : connection;
}

void close_connection(Connection *connection) {
    close(connection->socket);
    if (connection->memory >= 0) close(connection->memory);
    free(connection);
}

void stop_worker(const Connection *connection) {
    pthread_mutex_lock(&lock);
    if (!connection || connection->generation == worker_generation) stop_worker_locked();
    pthread_mutex_unlock(&lock);
}

bool send_bytes(Connection *connection, const void *bytes, size_t size) {
    for (const char *next = bytes; size;) {
        ssize_t sent_count = send(connection->socket, next, size, MSG_NOSIGNAL);
        if (sent_count < 0 && errno != EINTR) return false;
        if (sent_count <= 0) continue;
        next += sent_count;
        size -= sent_count;
    }
    return true;
}

long receive_bytes(Connection *connection, void *bytes, size_t size) {
    if (poll(&(struct pollfd){connection->socket, POLLIN, 0}, 1, POLL_INTERVAL_MILLISECONDS) <= 0) return 0;
    ssize_t count = recv(connection->socket, bytes, size, 0);
    return count > 0 ? count : count < 0 && errno == EINTR ? 0 : -1;
}

/* Only the worker maps the memory. If the host mapped it too, a worker that truncated it would crash the host. */
bool write_shared_memory(Connection *connection, size_t offset, const void *bytes, size_t size) {
    return pwrite(connection->memory, bytes, size, offset) == (ssize_t)size;
}

bool read_shared_memory(Connection *connection, size_t offset, void *bytes, size_t size) {
    return pread(connection->memory, bytes, size, offset) == (ssize_t)size;
}

double get_monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}
