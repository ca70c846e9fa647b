#include "requests.h"

#include <stdatomic.h>
#include <stdio.h>

static Handle host_properties;
static const OfxPropertySuite *properties;
static const OfxImageEffectSuite *effects;
static const OfxPlaneSuite *planes;
static const OfxParameterSuite *parameters;
static const OfxProgressSuite *progress;
static const OfxMessageSuite *messages, *persistent_messages;

bool fetch_suites(OfxHost *host) {
    if (!host) return false;
    host_properties = host->properties;
    properties = host->fetch_suite(host_properties, "OfxPropertySuite", 1);
    effects = host->fetch_suite(host_properties, "OfxImageEffectSuite", 1);
    parameters = host->fetch_suite(host_properties, "OfxParameterSuite", 1);
    progress = host->fetch_suite(host_properties, "OfxProgressSuite", 1);
    messages = host->fetch_suite(host_properties, "OfxMessageSuite", 1);
    persistent_messages = host->fetch_suite(host_properties, "OfxMessageSuite", 2);
    planes = host->fetch_suite(host_properties, "uk.co.thefoundry.FnOfxImageEffectPlaneSuite", 1);
    /* Resolve 14 offers version 2 with a null `set_persistent` and an invalid `clear_persistent`. */
    if (persistent_messages && !persistent_messages->set_persistent) persistent_messages = NULL;
    return properties && effects && parameters;
}

bool is_host_property_set(const char *name) {
    int value = 0;
    return !properties->get_int(host_properties, name, 0, &value) && value;
}

void set_overlay_entry(Action *action, OfxEntry entry) {
    if (action->selected)
        properties->set_pointer(action->selected, "OfxImageEffectPluginPropOverlayInteractV1", 0, (void *)entry);
}

Handle get_overlay_effect(Handle in) {
    Handle effect = NULL;
    return in && !properties->get_pointer(in, "OfxPropEffectInstance", 0, &effect) ? effect : NULL;
}

/* A hash of the last dialog's text, or 0 once a message is cleared. An error on every frame shows one dialog. */
static atomic_uint last_dialog_hash;

static int clear_message(Action *action) {
    last_dialog_hash = 0;
    return persistent_messages ? persistent_messages->clear_persistent(action->effect) : OFX_OK;
}

/* Set the node's persistent message. If the host has none or rejects it, show a dialog only if `allow_dialog`. */
static void show_message(Action *action, const char *type, const char *text, bool allow_dialog) {
    /* Natron mishandles a format's arguments, so the text is the format, with every percent sign doubled. */
    char format[4096];
    size_t size = 0;
    unsigned hash = 1;
    for (const char *character = text; *character && size < sizeof format - 2; character++) {
        hash = 31 * hash + (unsigned char)*character;
        format[size++] = *character;
        if (*character == '%') format[size++] = '%';
    }
    format[size] = 0;
    if (persistent_messages && !persistent_messages->set_persistent(action->effect, type, "acutance", format)) return;
    if (messages && allow_dialog && atomic_exchange(&last_dialog_hash, hash) != hash)
        messages->show_message(action->effect, type, "acutance", format);
}

void show_error(Action *action, const char *text) {
    /* A headless host may exit with success after a failed frame, so the cause must reach its log. */
    fprintf(stderr, "acutance: %s\n", text);
    show_message(action, "OfxMessageError", text, true);
}

static void release_image(Action *action) {
    if (action->image) effects->release_image(action->image);
    if (action->selected == action->image) action->selected = NULL;
    action->image = NULL;
}

static int set_editing(Action *action, bool is_editing, const char *label) {
    Handle parameter_set;
    if (is_editing == action->is_editing || !parameters->begin_edit || !parameters->end_edit) return OFX_OK;
    if (effects->get_parameter_set(action->effect, &parameter_set)) return OFX_FAILED;
    action->is_editing = is_editing;
    return is_editing ? parameters->begin_edit(parameter_set, label) : parameters->end_edit(parameter_set);
}

void finish_action(Action *action) {
    set_editing(action, false, "");
    release_image(action);
    if (action->is_progress_shown) progress->end(action->effect);
    action->is_progress_shown = false;
}

void record_progress(Action *action, Reader *fields) {
    const char *label = read_text(fields);
    if (progress && !action->is_progress_shown) action->is_progress_shown = !progress->start(action->effect, label);
    action->progress_fraction = read_number(fields);
}

bool is_cancelled(Action *action, bool is_rendering) {
    if (action->is_progress_shown) return progress->update(action->effect, action->progress_fraction) == OFX_REPLY_NO;
    return is_rendering && effects->is_aborted(action->effect);
}

static int select_property_set(Action *action, Reader *fields) {
    const char *selector = read_text(fields);
    Handle parameter_set, unused;
    action->selected = NULL;
    if (is_equal(selector, "in")) action->selected = action->in;
    if (is_equal(selector, "out")) action->selected = action->out;
    if (is_equal(selector, "host")) action->selected = host_properties;
    if (is_equal(selector, "effect")) return effects->get_properties(action->effect, &action->selected);
    if (is_equal(selector, "clip"))
        return effects->get_clip(action->effect, read_text(fields), &unused, &action->selected);
    if (is_equal(selector, "new clip"))
        return effects->define_clip(action->effect, read_text(fields), &action->selected);
    if (is_equal(selector, "parameter") && !effects->get_parameter_set(action->effect, &parameter_set))
        return parameters->find(parameter_set, read_text(fields), &unused, &action->selected);
    if (is_equal(selector, "new parameter") && !effects->get_parameter_set(action->effect, &parameter_set)) {
        const char *type = read_text(fields);
        return parameters->define(parameter_set, type, read_text(fields), &action->selected);
    }
    return action->selected ? OFX_OK : OFX_FAILED;
}

/* A type code is one character: s for string, d for double, i for int. */
static int set_property(Action *action, Reader *fields) {
    const char type_code = *read_text(fields);
    const char *name = read_text(fields);
    int status = action->selected ? OFX_OK : OFX_FAILED;
    for (int index = 0; !status && has_more(fields); index++)
        status = type_code == 's'   ? properties->set_string(action->selected, name, index, read_text(fields))
                 : type_code == 'd' ? properties->set_double(action->selected, name, index, read_number(fields))
                                    : properties->set_int(action->selected, name, index, read_int(fields));
    return status;
}

typedef struct {
    char *text;
    double real;
    int integer;
} Value;

static void write_value(Writer *reply, char type_code, Value value) {
    if (type_code == 's') write_text(reply, value.text);
    else write_number(reply, type_code == 'd' ? value.real : value.integer);
}

static int get_property(Action *action, Reader *fields, Writer *reply) {
    const char type_code = *read_text(fields);
    const char *name = read_text(fields);
    int count = read_int(fields);
    int status = action->selected ? OFX_OK : OFX_FAILED;
    for (int index = 0; !status && index < count; index++) {
        Value value = {0};
        status = type_code == 's'   ? properties->get_string(action->selected, name, index, &value.text)
                 : type_code == 'd' ? properties->get_double(action->selected, name, index, &value.real)
                                    : properties->get_int(action->selected, name, index, &value.integer);
        write_value(reply, type_code, value);
    }
    return status;
}

static int get_property_dimension(Action *action, Reader *fields, Writer *reply) {
    int count = 0;
    int status = OFX_FAILED;
    if (action->selected && properties->get_dimension)
        status = properties->get_dimension(action->selected, read_text(fields), &count);
    write_number(reply, count);
    return status;
}

/* Return the parameter that the next field names, or NULL. */
static Handle find_parameter(Action *action, Reader *fields) {
    Handle parameter_set, parameter, unused;
    if (effects->get_parameter_set(action->effect, &parameter_set)) return NULL;
    return parameters->find(parameter_set, read_text(fields), &parameter, &unused) ? NULL : parameter;
}

static int set_parameter(Action *action, Reader *fields) {
    const char type_code = *read_text(fields);
    Handle parameter = find_parameter(action, fields);
    if (!parameter) return OFX_FAILED;
    if (type_code == 's') return parameters->set(parameter, read_text(fields));
    if (type_code == 'd') return parameters->set(parameter, read_number(fields));
    return parameters->set(parameter, read_int(fields));
}

static int get_parameter(Action *action, Reader *fields, Writer *reply) {
    const char type_code = *read_text(fields);
    Handle parameter = find_parameter(action, fields);
    if (!parameter) return OFX_FAILED;
    Value value = {0};
    void *destination = type_code == 's'   ? (void *)&value.text
                        : type_code == 'd' ? (void *)&value.real
                                           : (void *)&value.integer;
    int status = parameters->get_at_time(parameter, read_number(fields), destination);
    write_value(reply, type_code, value);
    return status;
}

static int get_clip_region(Action *action, Reader *fields, Writer *reply) {
    Handle clip, unused;
    if (effects->get_clip(action->effect, read_text(fields), &clip, &unused)) return OFX_FAILED;
    double region[4] = {0};
    int status = effects->get_clip_region(clip, read_number(fields), region);
    for (int edge = 0; edge < 4; edge++) write_number(reply, region[edge]);
    return status;
}

/* Fetch an image in place of the previous one, and select its properties. Return the host's status. */
static int fetch_image(Action *action, Reader *fields) {
    Handle clip, unused;
    if (effects->get_clip(action->effect, read_text(fields), &clip, &unused)) return OFX_FAILED;
    /* An empty name selects colour, which every host has. */
    const char *plane = read_text(fields);
    double time = read_number(fields);
    bool has_region = has_more(fields);
    double region[4];
    for (int edge = 0; edge < 4; edge++) region[edge] = read_number(fields);
    release_image(action);
    Handle image = NULL;
    int status = OFX_FAILED;
    if (!*plane) status = effects->fetch_image(clip, time, has_region ? region : NULL, &image);
    else if (planes) status = planes->fetch_plane(clip, time, plane, has_region ? region : NULL, &image);
    action->selected = action->image = status ? NULL : image;
    /* Resolve returns success and no image for an unconnected clip. */
    return status || action->image ? status : OFX_FAILED;
}

/* A window of the fetched image: `count` rows of `size` bytes that are `stride` apart, starting with the bottom one. */
typedef struct {
    char *start;
    int64_t count, size, stride;
} Rows;

/* Read a window and a pixel size from `fields`, and set `rows`. Return whether the fetched image contains them. */
static bool locate_rows(Action *action, Reader *fields, Rows *rows) {
    int window[4], bounds[4], stride;
    void *pixels = NULL;
    for (int edge = 0; edge < 4; edge++) window[edge] = read_int(fields);
    int64_t pixel_size = read_int(fields);
    if (!action->image) return false;
    int status = properties->get_pointer(action->image, "OfxImagePropData", 0, &pixels) |
                 properties->get_int(action->image, "OfxImagePropRowBytes", 0, &stride);
    for (int edge = 0; edge < 4; edge++)
        status |= properties->get_int(action->image, "OfxImagePropBounds", edge, &bounds[edge]);
    if (status || !pixels || pixel_size <= 0 || window[0] < bounds[0] || window[1] < bounds[1] ||
        window[2] > bounds[2] || window[3] > bounds[3] || window[0] > window[2] || window[1] > window[3] ||
        ((int64_t)bounds[2] - bounds[0]) * pixel_size > llabs(stride))
        return false;
    int64_t offset = ((int64_t)window[1] - bounds[1]) * stride + ((int64_t)window[0] - bounds[0]) * pixel_size;
    *rows = (Rows){(char *)pixels + offset, (int64_t)window[3] - window[1],
                   ((int64_t)window[2] - window[0]) * pixel_size, stride};
    return true;
}

/* Copy a window of the fetched image to or from shared memory, where its rows are contiguous, bottom row first. */
static int copy_pixels(Action *action, Reader *fields, bool to_worker) {
    Rows rows;
    if (!action->connection || !locate_rows(action, fields, &rows)) return OFX_FAILED;
    for (int64_t y = 0; y < rows.count; y++) {
        char *row = rows.start + y * rows.stride;
        if (!(to_worker ? write_shared_memory(action->connection, y * rows.size, row, rows.size)
                        : read_shared_memory(action->connection, y * rows.size, row, rows.size)))
            return OFX_FAILED;
    }
    return OFX_OK;
}

/* The state of a hash. Its lanes are independent, so that the processor overlaps their multiplications. */
typedef struct {
    uint64_t lanes[4];
} Hash;

/* Return `lane` after absorbing 8 `bytes`. The step is bijective in both, so one changed word changes the hash. */
static inline uint64_t mix_word(uint64_t lane, const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    /* The multipliers are odd. A product spreads a change only to higher bits, so a shift precedes each. */
    lane += (word ^ word >> 32) * 0xd6e8feb86659fd93u + 1;
    return (lane ^ lane >> 29) * 0x9e3779b97f4a7c15u;
}

/* Return `hash` after absorbing `size` `bytes`, padded with zeros to a multiple of the hash's size. */
static Hash update_hash(Hash hash, const char *bytes, int64_t size) {
    char last_block[sizeof hash] = {0};
    int64_t last_offset = size - size % sizeof hash;
    memcpy(last_block, bytes + last_offset, size - last_offset);
    for (int64_t offset = 0; offset <= last_offset; offset += sizeof hash) {
        const char *block = offset < last_offset ? bytes + offset : last_block;
        hash = (Hash){{mix_word(hash.lanes[0], block), mix_word(hash.lanes[1], block + 8),
                       mix_word(hash.lanes[2], block + 16), mix_word(hash.lanes[3], block + 24)}};
    }
    return hash;
}

/* Reply with a hash of a window of the fetched image. Copying it to the worker would take several times as long. */
static int hash_pixels(Action *action, Reader *fields, Writer *reply) {
    Rows rows;
    if (!locate_rows(action, fields, &rows)) return OFX_FAILED;
    Hash hash = {0};
    for (int64_t y = 0; y < rows.count; y++) hash = update_hash(hash, rows.start + y * rows.stride, rows.size);
    write_field(reply, &hash, sizeof hash);
    return OFX_OK;
}

void execute_request(Action *action, const char *request, Reader *fields, Writer *reply) {
    int status = OFX_OK;
    if (is_equal(request, "select")) status = select_property_set(action, fields);
    else if (is_equal(request, "set")) status = set_property(action, fields);
    else if (is_equal(request, "get")) status = get_property(action, fields, reply);
    else if (is_equal(request, "count")) status = get_property_dimension(action, fields, reply);
    else if (is_equal(request, "begin edit")) status = set_editing(action, true, read_text(fields));
    else if (is_equal(request, "end edit")) status = set_editing(action, false, "");
    else if (is_equal(request, "value")) status = get_parameter(action, fields, reply);
    else if (is_equal(request, "assign")) status = set_parameter(action, fields);
    else if (is_equal(request, "region")) status = get_clip_region(action, fields, reply);
    else if (is_equal(request, "fetch")) status = fetch_image(action, fields);
    else if (is_equal(request, "read")) status = copy_pixels(action, fields, true);
    else if (is_equal(request, "hash")) status = hash_pixels(action, fields, reply);
    else if (is_equal(request, "write")) status = copy_pixels(action, fields, false);
    else if (is_equal(request, "error")) show_error(action, read_text(fields));
    else if (is_equal(request, "warn")) show_message(action, "OfxMessageWarning", read_text(fields), false);
    else if (is_equal(request, "clear")) status = clear_message(action);
    else status = OFX_FAILED;
    write_number(reply, status);
}
