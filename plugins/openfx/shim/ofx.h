/* The part of the OpenFX 1.4 image effect interface that the shim uses. Only the order of the slots matters. */
#ifndef ACUTANCE_OFX_H
#define ACUTANCE_OFX_H

enum { OFX_OK = 0, OFX_FAILED = 1, OFX_REPLY_NO = 13, OFX_DEFAULT = 14 };

typedef void *Handle;
typedef void (*UnusedSlot)(void);

typedef struct {
    Handle properties;
    const void *(*fetch_suite)(Handle host, const char *name, int version);
} OfxHost;

typedef int (*OfxEntry)(const char *action, const void *handle, Handle in, Handle out);

typedef struct {
    const char *api;
    int api_version;
    const char *identifier;
    unsigned major, minor;
    void (*set_host)(OfxHost *host);
    OfxEntry entry;
} OfxPlugin;

typedef struct {
    int (*set_pointer)(Handle, const char *name, int index, void *value);
    int (*set_string)(Handle, const char *name, int index, const char *value);
    int (*set_double)(Handle, const char *name, int index, double value);
    int (*set_int)(Handle, const char *name, int index, int value);
    UnusedSlot set_many[4];
    int (*get_pointer)(Handle, const char *name, int index, void **value);
    int (*get_string)(Handle, const char *name, int index, char **value);
    int (*get_double)(Handle, const char *name, int index, double *value);
    int (*get_int)(Handle, const char *name, int index, int *value);
    UnusedSlot get_many[4], reset;
    int (*get_dimension)(Handle, const char *name, int *count);
} OfxPropertySuite;

typedef struct {
    int (*get_properties)(Handle effect, Handle *properties);
    int (*get_parameter_set)(Handle effect, Handle *parameter_set);
    int (*define_clip)(Handle effect, const char *name, Handle *properties);
    int (*get_clip)(Handle effect, const char *name, Handle *clip, Handle *properties);
    UnusedSlot clip_properties;
    int (*fetch_image)(Handle clip, double time, const double region[4], Handle *image);
    int (*release_image)(Handle image);
    int (*get_clip_region)(Handle clip, double time, double region[4]);
    int (*is_aborted)(Handle effect);
} OfxImageEffectSuite;

/* From the multi-plane extension, which Nuke and Natron have. */
typedef struct {
    int (*fetch_plane)(Handle clip, double time, const char *plane, const double region[4], Handle *image);
} OfxPlaneSuite;

typedef struct {
    int (*define)(Handle parameter_set, const char *type, const char *name, Handle *properties);
    int (*find)(Handle parameter_set, const char *name, Handle *parameter, Handle *properties);
    UnusedSlot properties[2], get;
    int (*get_at_time)(Handle parameter, double time, ...);
    UnusedSlot derivative_and_integral[2];
    int (*set)(Handle parameter, ...);
    UnusedSlot set_at_time, keyframes[5], copy;
    int (*begin_edit)(Handle parameter_set, const char *label);
    int (*end_edit)(Handle parameter_set);
} OfxParameterSuite;

typedef struct {
    int (*start)(Handle effect, const char *label);
    int (*update)(Handle effect, double fraction);
    int (*end)(Handle effect);
} OfxProgressSuite;

/* Version 1 has only the first slot. */
typedef struct {
    int (*show_message)(Handle effect, const char *type, const char *id, const char *format, ...);
    int (*set_persistent)(Handle effect, const char *type, const char *id, const char *format, ...);
    int (*clear_persistent)(Handle effect);
} OfxMessageSuite;

#endif
