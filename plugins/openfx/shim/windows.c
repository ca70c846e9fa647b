/* Processes, pipes and shared memory on Windows.
 *
 * Each pipe allows one connection, which is made here immediately, and the memory is a temporary file that is opened
 * without sharing. So no other process can attach to either. The worker receives duplicates of their handles.
 */
#define _CRT_RAND_S
#define _WIN32_WINNT 0x0A00
#define WIN32_LEAN_AND_MEAN
#include "system.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

enum { PIPE_BYTES = 64 << 10, MIN_MEMORY_BYTES = 1 << 20, MAX_PATH_LENGTH = 32768, NAME_LENGTH = 48 };

struct Connection {
    HANDLE read_pipe, write_pipe, memory;
    char *view;
    size_t view_size;
    /* The value of `worker_generation` when the connection was opened. */
    unsigned generation;
};

static SRWLOCK lock = SRWLOCK_INIT;
static HANDLE control_pipe, worker_process, job;
static unsigned worker_generation;

/* Close and clear `handle`, preserving the last error, so that clean-up can precede the report of a failure. */
static void close_handle(HANDLE *handle) {
    DWORD error = GetLastError();
    if (*handle) CloseHandle(*handle);
    *handle = NULL;
    SetLastError(error);
}

static HANDLE convert_invalid_to_null(HANDLE handle) { return handle == INVALID_HANDLE_VALUE ? NULL : handle; }

/* Write an unpredictable name of fewer than NAME_LENGTH characters to `destination`. */
static void write_random_name(wchar_t *destination) {
    unsigned parts[4] = {0};
    for (int part = 0; part < 4; part++) rand_s(&parts[part]);
    swprintf(destination, NAME_LENGTH, L"acutance-%08x%08x%08x%08x", parts[0], parts[1], parts[2], parts[3]);
}

char *read_resource(const char *name, size_t *size) {
    HMODULE library;
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    wchar_t *path = calloc(MAX_PATH_LENGTH + MAX_PATH, sizeof *path), *slash = NULL;
    if (path && GetModuleHandleExW(flags, (void *)&control_pipe, &library) &&
        GetModuleFileNameW(library, path, MAX_PATH_LENGTH))
        for (int level = 0; level < 2 && (slash = wcsrchr(path, L'\\')); level++) *slash = 0;
    if (slash) swprintf(slash, MAX_PATH, L"\\Resources\\%hs", name);
    HANDLE file = slash ? convert_invalid_to_null(CreateFileW(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                                              NULL, OPEN_EXISTING, 0, NULL))
                        : NULL;
    free(path);
    DWORD length = file ? GetFileSize(file, NULL) : INVALID_FILE_SIZE, count = 0;
    char *bytes = length == INVALID_FILE_SIZE ? NULL : malloc((size_t)length + 1);
    if (bytes) *size = ReadFile(file, bytes, length, &count, NULL) ? count : 0;
    close_handle(&file);
    return bytes;
}

/* An anonymous pipe does not support timeouts, so create a named pipe and open its only connection. */
static bool create_pipe(HANDLE *shim_end, HANDLE *worker_end, bool is_outgoing) {
    wchar_t name[MAX_PATH] = L"\\\\.\\pipe\\";
    write_random_name(name + wcslen(name));
    DWORD mode = (is_outgoing ? PIPE_ACCESS_OUTBOUND : PIPE_ACCESS_INBOUND) | FILE_FLAG_OVERLAPPED |
                 FILE_FLAG_FIRST_PIPE_INSTANCE;
    *shim_end = convert_invalid_to_null(
        CreateNamedPipeW(name, mode, PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BYTES, PIPE_BYTES, 0, NULL));
    DWORD access = is_outgoing ? GENERIC_READ : GENERIC_WRITE | FILE_READ_ATTRIBUTES;
    *worker_end =
        *shim_end ? convert_invalid_to_null(CreateFileW(name, access, 0, NULL, OPEN_EXISTING, 0, NULL)) : NULL;
    return *worker_end;
}

/* Windows keeps a temporary file in memory while memory is available, and deletes it when its last handle closes. */
static HANDLE create_memory_file(void) {
    wchar_t path[MAX_PATH + 1 + NAME_LENGTH];
    DWORD length = GetTempPathW(MAX_PATH + 1, path);
    if (!length || length > MAX_PATH) return NULL;
    write_random_name(path + length);
    DWORD flags = FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE;
    return convert_invalid_to_null(CreateFileW(path, GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_NEW, flags, NULL));
}

/* Read or write `pipe`. Return the number of bytes transferred, 0 on timeout, or -1 if the pipe is broken. */
static long transfer_bytes(HANDLE pipe, bool is_outgoing, void *bytes, DWORD size, DWORD timeout_milliseconds) {
    OVERLAPPED overlapped = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    if (!overlapped.hEvent) return -1;
    DWORD count = 0;
    bool is_started = (is_outgoing ? WriteFile(pipe, bytes, size, NULL, &overlapped)
                                   : ReadFile(pipe, bytes, size, NULL, &overlapped)) ||
                      GetLastError() == ERROR_IO_PENDING;
    if (is_started && WaitForSingleObject(overlapped.hEvent, timeout_milliseconds) != WAIT_OBJECT_0)
        CancelIoEx(pipe, &overlapped);
    bool is_ok = is_started &&
                 (GetOverlappedResult(pipe, &overlapped, &count, TRUE) || GetLastError() == ERROR_OPERATION_ABORTED);
    close_handle(&overlapped.hEvent);
    return is_ok ? (long)count : -1;
}

/* Return the environment without the host's Python and colour settings, which would break another interpreter.
 * The caller frees the result. */
static wchar_t *copy_clean_environment(void) {
    wchar_t *host_environment = GetEnvironmentStringsW(), *end = host_environment;
    if (!host_environment) return NULL;
    while (*end) end += wcslen(end) + 1;
    wchar_t *environment = calloc(end - host_environment + 2, sizeof *environment), *next = environment;
    for (wchar_t *entry = host_environment; environment && *entry; entry += wcslen(entry) + 1)
        if (_wcsnicmp(entry, L"PYTHON", 6) && _wcsnicmp(entry, L"OCIO=", 5)) next += wcslen(wcscpy(next, entry)) + 1;
    FreeEnvironmentStringsW(host_environment);
    return environment;
}

/* Return `command` as one string, quoted for the C runtime's parser. The caller frees the result. */
static wchar_t *build_command_line(char *const command[]) {
    size_t capacity = 1;
    for (int index = 0; command[index]; index++) capacity += 2 * strlen(command[index]) + 3;
    char *text = calloc(capacity, 1), *next = text;
    for (int index = 0; text && command[index]; index++) {
        if (index) *next++ = ' ';
        *next++ = '"';
        size_t backslash_count = 0;
        for (const char *character = command[index];; character++) {
            /* Backslashes are doubled only where a quote follows them. */
            size_t escape_count = *character == '"' ? backslash_count + 1 : *character ? 0 : backslash_count;
            next = (char *)memset(next, '\\', escape_count) + escape_count;
            *next++ = *character ? *character : '"';
            if (!*character) break;
            backslash_count = *character == '\\' ? backslash_count + 1 : 0;
        }
    }
    wchar_t *line = text ? calloc(capacity, sizeof *line) : NULL;
    if (line) MultiByteToWideChar(CP_UTF8, 0, text, -1, line, capacity);
    free(text);
    return line;
}

/* Return an inheritable duplicate of the host's standard error or, since a GUI host often has none, the null device. */
static HANDLE open_inheritable_log(void) {
    HANDLE self = GetCurrentProcess(), log = convert_invalid_to_null(GetStdHandle(STD_ERROR_HANDLE)), copy;
    DWORD type = log ? GetFileType(log) : FILE_TYPE_UNKNOWN;
    /* The worker has a hidden console of its own, so it cannot write to the host's. */
    if ((type == FILE_TYPE_DISK || type == FILE_TYPE_PIPE) &&
        DuplicateHandle(self, log, self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS))
        return copy;
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    return convert_invalid_to_null(
        CreateFileW(L"NUL", GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited, OPEN_EXISTING, 0, NULL));
}

/* Create the worker process, suspended. It inherits only two handles: `input` and the host's standard error. */
static bool spawn_worker(char *const command[], HANDLE input, PROCESS_INFORMATION *process) {
    HANDLE streams[] = {input, open_inheritable_log()};
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    STARTUPINFOEXW startup = {
        {.cb = sizeof startup,
         .dwFlags = STARTF_USESTDHANDLES,
         .hStdInput = input,
         .hStdOutput = streams[1],
         .hStdError = streams[1]},
        malloc(size),
    };
    wchar_t *line = build_command_line(command), *environment = copy_clean_environment();
    DWORD flags = CREATE_NO_WINDOW | CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    bool has_attribute_list =
        startup.lpAttributeList && InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size);
    bool is_created =
        has_attribute_list && line && environment && streams[1] &&
        SetHandleInformation(input, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
        UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams,
                                  sizeof streams, NULL, NULL) &&
        CreateProcessW(NULL, line, NULL, NULL, TRUE, flags, environment, NULL, &startup.StartupInfo, process);
    DWORD error = GetLastError();
    if (has_attribute_list) DeleteProcThreadAttributeList(startup.lpAttributeList);
    free(startup.lpAttributeList);
    free(line);
    free(environment);
    close_handle(&streams[1]);
    SetLastError(error);
    return is_created;
}

static void stop_worker_locked(void) {
    close_handle(&job);
    close_handle(&control_pipe);
    close_handle(&worker_process);
}

/* The worker runs in a job, which Windows terminates when its handle closes: here, or when the host exits or crashes.
 */
static bool start_worker_locked(char *const command[]) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    };
    PROCESS_INFORMATION process = {0};
    HANDLE input = NULL;
    bool is_started = (job = CreateJobObjectW(NULL, NULL)) &&
                      SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits) &&
                      create_pipe(&control_pipe, &input, true) && spawn_worker(command, input, &process) &&
                      AssignProcessToJobObject(job, process.hProcess) && ResumeThread(process.hThread) != (DWORD)-1;
    worker_process = process.hProcess;
    if (!is_started && worker_process) TerminateProcess(worker_process, 1);
    close_handle(&process.hThread);
    close_handle(&input);
    if (is_started) worker_generation++;
    else stop_worker_locked();
    return is_started;
}

/* A virtual environment's python.exe only launches the real one, so the message includes the ID of the handles' owner.
 */
static bool send_handles(HANDLE const handles[3]) {
    uint64_t message[4] = {GetProcessId(worker_process)};
    for (int index = 0; index < 3; index++) {
        HANDLE copy;
        if (!DuplicateHandle(GetCurrentProcess(), handles[index], worker_process, &copy, 0, FALSE,
                             DUPLICATE_SAME_ACCESS))
            return false;
        message[1 + index] = (uintptr_t)copy;
    }
    return transfer_bytes(control_pipe, true, message, sizeof message, POLL_INTERVAL_MILLISECONDS) == sizeof message;
}

static void format_error(DWORD error, char error_text[ERROR_TEXT_BYTES]) {
    wchar_t text[ERROR_TEXT_BYTES / 3];
    DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageW(flags, NULL, error, 0, text, ARRAYSIZE(text), NULL);
    while (length && wcschr(L". \r\n", text[length - 1])) text[--length] = 0;
    if (!length || !WideCharToMultiByte(CP_UTF8, 0, text, -1, error_text, ERROR_TEXT_BYTES, NULL, NULL))
        snprintf(error_text, ERROR_TEXT_BYTES, "error %lu", error);
}

Connection *open_connection(char *const command[], char error_text[ERROR_TEXT_BYTES]) {
    Connection *connection = calloc(1, sizeof *connection);
    HANDLE worker_handles[3] = {0};
    bool is_ready = connection && create_pipe(&connection->write_pipe, &worker_handles[0], true) &&
                    create_pipe(&connection->read_pipe, &worker_handles[1], false) &&
                    (worker_handles[2] = connection->memory = create_memory_file());

    AcquireSRWLockExclusive(&lock);
    if (is_ready && !(control_pipe && send_handles(worker_handles))) {
        stop_worker_locked();
        is_ready = start_worker_locked(command) && send_handles(worker_handles);
    }
    if (is_ready) connection->generation = worker_generation;
    else format_error(GetLastError(), error_text);
    ReleaseSRWLockExclusive(&lock);

    close_handle(&worker_handles[0]);
    close_handle(&worker_handles[1]);
    if (!is_ready && connection) close_connection(connection);
    return is_ready ? connection : NULL;
}

void close_connection(Connection *connection) {
    if (connection->view) UnmapViewOfFile(connection->view);
    close_handle(&connection->read_pipe);
    close_handle(&connection->write_pipe);
    close_handle(&connection->memory);
    free(connection);
}

void stop_worker(const Connection *connection) {
    AcquireSRWLockExclusive(&lock);
    if (!connection || connection->generation == worker_generation) stop_worker_locked();
    ReleaseSRWLockExclusive(&lock);
}

bool send_bytes(Connection *connection, const void *bytes, size_t size) {
    return !size ||
           transfer_bytes(connection->write_pipe, true, (void *)bytes, size, 1000 * SEND_TIMEOUT_SECONDS) == (long)size;
}

long receive_bytes(Connection *connection, void *bytes, size_t size) {
    return transfer_bytes(connection->read_pipe, false, bytes, size, POLL_INTERVAL_MILLISECONDS);
}

/* Map at least `size` bytes, extending the file. Windows guarantees that a view is coherent only with other views, not
 * with WriteFile. A mapped file cannot be truncated, so the worker cannot crash the host that way. */
static bool map_memory(Connection *connection, size_t size) {
    if (connection->view && size <= connection->view_size) return true;
    if (connection->view) UnmapViewOfFile(connection->view);
    /* Rows arrive one at a time, so doubling avoids a new mapping for each. */
    connection->view_size = MIN_MEMORY_BYTES;
    while (connection->view_size < size) connection->view_size *= 2;
    HANDLE mapping = CreateFileMappingW(connection->memory, NULL, PAGE_READWRITE, connection->view_size >> 32,
                                        (DWORD)connection->view_size, NULL);
    connection->view = mapping ? MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, connection->view_size) : NULL;
    close_handle(&mapping);
    return connection->view;
}

bool write_shared_memory(Connection *connection, size_t offset, const void *bytes, size_t size) {
    return map_memory(connection, offset + size) && memcpy(connection->view + offset, bytes, size);
}

bool read_shared_memory(Connection *connection, size_t offset, void *bytes, size_t size) {
    return map_memory(connection, offset + size) && memcpy(bytes, connection->view + offset, size);
}

double get_monotonic_seconds(void) { return GetTickCount64() * 1e-3; }
