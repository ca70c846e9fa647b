/* The OpenFX entry points. The shim has no node-specific code: it replays the manifest's requests to describe each
 * node, and for every other action that the manifest lists it executes the requests of a Python worker.
 *
 * The manifest is a sequence of messages:
 *   version N
 *   worker ARGUMENT...
 *   forward ACTION STATUS     an action for the worker, and the status to return if the worker is unavailable
 *   plugin IDENTIFIER MAJOR MINOR
 *   script ACTION CONTEXT     the requests that follow, up to the next script or plugin, handle this action
 *   only if PROPERTY          the requests that follow, up to `always`, are for hosts that have this property set
 *   only unless PROPERTY      likewise, for the other hosts
 *   overlay                   give the selected effect descriptor an overlay, whose pen actions are forwarded
 */
#include <stdio.h>

#include "requests.h"

enum { PROTOCOL_VERSION = 4, MAX_PLUGINS = 64, MAX_ARGUMENTS = 16, DEFAULT_TIMEOUT_SECONDS = 60 };
typedef enum { FINISHED, CANCELLED, CRASHED, TIMED_OUT } Outcome;

static char *manifest;
static Reader manifest_reader;
static Reader scripts[MAX_PLUGINS];
static char *worker_command[MAX_ARGUMENTS + 1];
static OfxPlugin plugins[MAX_PLUGINS];
static int plugin_count;
static OfxHost *host;

/* Return the timeout in seconds. A busy worker sends heartbeats, so it limits a hang and not a long render. */
static double get_worker_timeout(void) {
    const char *setting = getenv("ACUTANCE_WORKER_TIMEOUT");
    return setting && atoi(setting) > 0 ? atoi(setting) : DEFAULT_TIMEOUT_SECONDS;
}

/* Receive exactly `size` bytes, polling for cancellation. */
static Outcome receive_exactly(Action *action, bool is_rendering, void *bytes, size_t size) {
    double last_receive_time = get_monotonic_seconds();
    for (char *next = bytes; size;) {
        long byte_count = receive_bytes(action->connection, next, size);
        if (byte_count < 0) return CRASHED;
        if (byte_count) {
            next += byte_count;
            size -= byte_count;
            last_receive_time = get_monotonic_seconds();
            continue;
        }
        if (is_cancelled(action, is_rendering)) return CANCELLED;
        if (get_monotonic_seconds() - last_receive_time > get_worker_timeout()) return TIMED_OUT;
    }
    return FINISHED;
}

/* Send `message`, then free and reset it. */
static bool send_message(Connection *connection, Writer *message) {
    bool is_sent = send_bytes(connection, &message->size, sizeof message->size) &&
                   send_bytes(connection, message->bytes, message->size);
    free(message->bytes);
    *message = (Writer){0};
    return is_sent;
}

/* Send action `name` to the worker, and execute its requests until it reports the final `status`. */
static Outcome exchange_messages(Action *action, const char *plugin, const char *name, int *status) {
    bool is_rendering = is_equal(name, "OfxImageEffectActionRender");
    Writer reply = {0};
    write_number(&reply, PROTOCOL_VERSION);
    write_text(&reply, plugin);
    write_text(&reply, name);
    write_number(&reply, (double)(uintptr_t)action->effect);
    while (!reply.size || send_message(action->connection, &reply)) {
        uint32_t size;
        Outcome outcome = receive_exactly(action, is_rendering, &size, sizeof size);
        if (outcome) return outcome;
        char *bytes = size <= MAX_MESSAGE_BYTES ? malloc(size + 1) : NULL;
        outcome = bytes ? receive_exactly(action, is_rendering, bytes, size) : CRASHED;
        Reader fields = {bytes, outcome ? bytes : bytes + size};
        const char *request = read_text(&fields);
        bool is_done = is_equal(request, "done");
        bool is_heartbeat = is_equal(request, "alive") || is_equal(request, "progress");
        if (is_done) *status = read_int(&fields);
        else if (!outcome && !is_heartbeat) execute_request(action, request, &fields, &reply);
        else if (!outcome) {
            /* These two get no reply, so the worker never blocks while the host handles GUI events. */
            if (is_equal(request, "progress")) record_progress(action, &fields);
            if (is_cancelled(action, is_rendering)) outcome = CANCELLED;
        }
        free(bytes);
        if (is_done || outcome) return outcome;
    }
    return CRASHED;
}

/* Run action `name` in the worker. If that fails, show an error and return `fallback_status`. */
static int forward_action(Action *action, const char *plugin, const char *name, int fallback_status) {
    char text[2048];
    /* Retry once, since a crash may be transient, as when the system is out of memory. */
    for (int attempt = 0; attempt < 2; attempt++) {
        char error_text[ERROR_TEXT_BYTES];
        Connection *connection = open_connection(worker_command, error_text);
        if (!connection) {
            snprintf(text, sizeof text, "cannot start the worker, %s: %s. Run `acutance plugin install` again.",
                     worker_command[0], error_text);
            break;
        }
        int status = OFX_OK;
        action->connection = connection;
        Outcome outcome = exchange_messages(action, plugin, name, &status);
        finish_action(action);
        if (outcome == CRASHED || outcome == TIMED_OUT) stop_worker(connection);
        close_connection(connection);
        if (outcome == FINISHED || outcome == CANCELLED) return status;
        snprintf(text, sizeof text, "the worker %s. Run `acutance doctor`.",
                 outcome == TIMED_OUT ? "timed out" : "crashed");
        if (outcome == TIMED_OUT) break;
    }
    show_error(action, text);
    return fallback_status;
}

/* Execute the requests in `script` for action `name` and its context. `overlay_entry` is the plugin's. */
static int replay_script(Action *action, Reader script, const char *name, OfxEntry overlay_entry) {
    Writer context_request = {0}, context_reply = {0};
    write_text(&context_request, "s");
    write_text(&context_request, "OfxImageEffectPropContext");
    write_number(&context_request, 1);
    action->selected = is_equal(name, "OfxActionDescribe") ? NULL : action->in;
    execute_request(action, "get", &(Reader){context_request.bytes, context_request.bytes + context_request.size},
                    &context_reply);
    const char *context =
        action->selected ? read_text(&(Reader){context_reply.bytes, context_reply.bytes + context_reply.size}) : "";

    int status = OFX_FAILED;
    for (bool is_active = false, is_skipping = false; has_more(&script);) {
        Reader fields = read_field(&script);
        const char *request = read_text(&fields);
        Writer ignored_reply = {0};
        if (is_equal(request, "plugin")) break;
        if (is_equal(request, "script"))
            is_active = is_equal(read_text(&fields), name) && is_equal(read_text(&fields), context);
        else if (is_equal(request, "only if")) is_skipping = is_active && !is_host_property_set(read_text(&fields));
        else if (is_equal(request, "only unless")) is_skipping = is_active && is_host_property_set(read_text(&fields));
        else if (is_equal(request, "always")) is_skipping = false;
        else if (is_active && is_equal(request, "overlay")) set_overlay_entry(action, overlay_entry);
        /* A host may lack any one property, and the rest still describe the node. */
        else if (is_active && !is_skipping) {
            execute_request(action, request, &fields, &ignored_reply);
            status = OFX_OK;
        }
        free(ignored_reply.bytes);
    }
    free(context_request.bytes);
    free(context_reply.bytes);
    return status;
}

/* Forward action `name` of the plugin at `index` if the manifest lists it. */
static int forward_listed_action(Action *action, int index, const char *name) {
    for (Reader remaining = manifest_reader; has_more(&remaining);) {
        Reader fields = read_field(&remaining);
        const char *message_type = read_text(&fields);
        if (is_equal(message_type, "plugin")) break;
        if (is_equal(message_type, "forward") && is_equal(read_text(&fields), name))
            return forward_action(action, plugins[index].identifier, name, read_int(&fields));
    }
    return OFX_DEFAULT;
}

/* The overlay draws nothing. Motion is forwarded only after the worker has accepted a click, so hovering is free. */
static int dispatch_overlay_action(int index, const char *name, Handle in) {
    /* Hosts send pen actions from one thread. */
    static Handle dragged_effect;
    if (is_equal(name, "OfxActionDescribe") || is_equal(name, "OfxActionCreateInstance") ||
        is_equal(name, "OfxActionDestroyInstance"))
        return OFX_OK;
    bool is_down = is_equal(name, "OfxInteractActionPenDown");
    bool is_up = is_equal(name, "OfxInteractActionPenUp");
    if (!is_down && !is_up && !is_equal(name, "OfxInteractActionPenMotion")) return OFX_DEFAULT;
    Action action = {.effect = get_overlay_effect(in), .in = in};
    if (!action.effect || (!is_down && action.effect != dragged_effect)) return OFX_DEFAULT;
    int status = is_up ? OFX_OK : forward_listed_action(&action, index, name);
    dragged_effect = !is_up && status == OFX_OK ? action.effect : NULL;
    return status;
}

static int dispatch_action(int index, OfxEntry overlay_entry, const char *name, const void *handle, Handle in,
                           Handle out) {
    Action action = {.effect = (Handle)handle, .in = in, .out = out};
    if (is_equal(name, "OfxActionLoad")) return fetch_suites(host) ? OFX_OK : OFX_FAILED;
    if (is_equal(name, "OfxActionCreateInstance")) {
        replay_script(&action, scripts[index], name, overlay_entry);
        return OFX_OK;
    }
    if (is_equal(name, "OfxActionDestroyInstance") || is_equal(name, "OfxActionUnload")) return OFX_OK;
    if (is_equal(name, "OfxActionDescribe") || is_equal(name, "OfxImageEffectActionDescribeInContext"))
        return replay_script(&action, scripts[index], name, overlay_entry);
    return forward_listed_action(&action, index, name);
}

/* A host does not pass the identity of the plugin that it calls, so each needs its own entry point. */
#define REPEAT_8(macro, n) \
    macro(n##0) macro(n##1) macro(n##2) macro(n##3) macro(n##4) macro(n##5) macro(n##6) macro(n##7)
#define REPEAT_64(macro) \
    REPEAT_8(macro, 00)  \
    REPEAT_8(macro, 01)  \
    REPEAT_8(macro, 02)  \
    REPEAT_8(macro, 03)  \
    REPEAT_8(macro, 04)  \
    REPEAT_8(macro, 05)  \
    REPEAT_8(macro, 06)  \
    REPEAT_8(macro, 07)
#define DEFINE_ENTRY(octal)                                                                  \
    static int overlay##octal(const char *name, const void *handle, Handle in, Handle out) { \
        (void)handle, (void)out;                                                             \
        return dispatch_overlay_action(octal, name, in);                                     \
    }                                                                                        \
    static int entry##octal(const char *name, const void *handle, Handle in, Handle out) {   \
        return dispatch_action(octal, overlay##octal, name, handle, in, out);                \
    }
#define LIST_ENTRY(octal) entry##octal,
REPEAT_64(DEFINE_ENTRY)
static const OfxEntry entries[MAX_PLUGINS] = {REPEAT_64(LIST_ENTRY)};

static void set_host(OfxHost *new_host) { host = new_host; }

EXPORT int OfxGetNumberOfPlugins(void) {
    size_t size = 0;
    if (manifest || !(manifest = read_resource("manifest", &size))) return plugin_count;
    manifest_reader = (Reader){manifest, manifest + size};
    for (Reader remaining = manifest_reader; has_more(&remaining) && plugin_count < MAX_PLUGINS;) {
        Reader fields = read_field(&remaining);
        const char *message_type = read_text(&fields);
        if (is_equal(message_type, "version") && read_int(&fields) != PROTOCOL_VERSION) break;
        for (int index = 0; is_equal(message_type, "worker") && has_more(&fields) && index < MAX_ARGUMENTS; index++)
            worker_command[index] = (char *)read_text(&fields);
        if (!is_equal(message_type, "plugin") || !worker_command[0]) continue;
        OfxPlugin *plugin = &plugins[plugin_count];
        *plugin = (OfxPlugin){"OfxImageEffectPluginAPI", 1, read_text(&fields), 0, 0, set_host, entries[plugin_count]};
        plugin->major = read_int(&fields);
        plugin->minor = read_int(&fields);
        scripts[plugin_count++] = remaining;
    }
    return plugin_count;
}

EXPORT OfxPlugin *OfxGetPlugin(int index) {
    return index >= 0 && index < OfxGetNumberOfPlugins() ? &plugins[index] : NULL;
}

/* `acutance doctor` connects to a worker through these functions. probe.py lists them in the same order. */
EXPORT void *AcutanceLinkFunction(int index) {
    void *const functions[] = {open_connection, close_connection,    stop_worker,       send_bytes,
                               receive_bytes,   write_shared_memory, read_shared_memory};
    return index >= 0 && index < (int)(sizeof functions / sizeof *functions) ? functions[index] : NULL;
}

/* All the plugins share the worker, so it stops when the binary is unloaded. If the host crashes, the worker exits
 * when its control connection closes. */
__attribute__((destructor)) static void unload_shim(void) {
    stop_worker(NULL);
    free(manifest);
}
