/* Messages, as in protocol.py: a 32-bit size, then fields that are each a 32-bit size and that many bytes.
 * A field holds a double, or UTF-8 text with its terminating zero. */
#ifndef ACUTANCE_WIRE_H
#define ACUTANCE_WIRE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MESSAGE_BYTES = 16 << 20 };

typedef struct {
    const char *next, *end;
} Reader;

typedef struct {
    char *bytes;
    uint32_t size;
} Writer;

/* Read the next size-prefixed field. It is empty past the end of `reader`, or if its size is corrupt. */
static inline Reader read_field(Reader *reader) {
    uint32_t size = 0;
    if (reader->end - reader->next >= (long)sizeof size) {
        memcpy(&size, reader->next, sizeof size);
        reader->next += sizeof size;
    }
    if (!size || size > reader->end - reader->next) {
        reader->next = reader->end;
        size = 0;
    }
    reader->next += size;
    return (Reader){reader->next - size, reader->next};
}

static inline bool has_more(const Reader *reader) { return reader->next < reader->end; }

static inline const char *read_text(Reader *reader) {
    Reader field = read_field(reader);
    return has_more(&field) && !field.end[-1] ? field.next : "";
}

static inline double read_number(Reader *reader) {
    Reader field = read_field(reader);
    double number = 0;
    if (field.end - field.next == sizeof number) memcpy(&number, field.next, sizeof number);
    return number;
}

static inline int read_int(Reader *reader) {
    double number = read_number(reader);
    return number >= INT32_MIN && number <= INT32_MAX ? (int)number : 0;
}

/* Append `size` bytes of `data` as a field. If allocation fails it is omitted, and the worker rejects the message. */
static inline void write_field(Writer *writer, const void *data, uint32_t size) {
    char *buffer = realloc(writer->bytes, writer->size + sizeof size + size);
    if (!buffer) return;
    memcpy(buffer + writer->size, &size, sizeof size);
    memcpy(buffer + writer->size + sizeof size, data, size);
    *writer = (Writer){buffer, writer->size + sizeof size + size};
}

static inline void write_text(Writer *writer, const char *text) {
    write_field(writer, text ? text : "", text ? strlen(text) + 1 : 1);
}
static inline void write_number(Writer *writer, double number) { write_field(writer, &number, sizeof number); }

static inline bool is_equal(const char *first, const char *second) { return !strcmp(first, second); }

#endif
