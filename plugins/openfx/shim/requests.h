/* The requests by which a manifest or the worker controls the host. host.py and channel.py send them. */
#ifndef ACUTANCE_REQUESTS_H
#define ACUTANCE_REQUESTS_H

#include "ofx.h"
#include "system.h"
#include "wire.h"

/* One action in progress. Properties are read from and written to the `selected` set. */
typedef struct {
    Handle effect, in, out, selected, image;
    Connection *connection;
    bool is_progress_shown, is_editing;
    double progress_fraction;
} Action;

bool fetch_suites(OfxHost *host);
/* Execute `request` with the arguments in `fields`, and write its values and then its status to `reply`. */
void execute_request(Action *action, const char *request, Reader *fields, Writer *reply);
void record_progress(Action *action, Reader *fields);
/* Return whether the user has cancelled. This also keeps the host's GUI responsive during an analysis. */
bool is_cancelled(Action *action, bool is_rendering);
/* Return whether the host has a non-zero int property `name`. */
bool is_host_property_set(const char *name);
/* Make `entry` the overlay of the selected effect descriptor. */
void set_overlay_entry(Action *action, OfxEntry entry);
/* Return the effect that the arguments `in` of an overlay's action belong to, or NULL. */
Handle get_overlay_effect(Handle in);
void show_error(Action *action, const char *text);
/* End any open edit and progress bar, and release the fetched image. */
void finish_action(Action *action);

#endif
