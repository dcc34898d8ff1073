#include "cmdline/nearest.h"

#include <string.h>

#include "base/text.h"

void cli_nearest_offer(cli_nearest *nearest, const char *name) {
    size_t distance = topo_edit_distance(nearest->typed, name);
    /* A name that was cut short, or added to, is nearer than its count of edits says. */
    bool part = strcasestr(name, nearest->typed) || strcasestr(nearest->typed, name);
    if (part && distance > 2 && TOPO_MIN(strlen(name), strlen(nearest->typed)) >= 3)
        distance = 2;
    if (!nearest->name || distance < nearest->distance) {
        nearest->name = name;
        nearest->distance = distance;
    }
}

bool cli_nearest_is_likely(const cli_nearest *nearest) {
    size_t length = strlen(nearest->typed);
    return nearest->name && nearest->distance < length &&
           nearest->distance <= TOPO_MAX(2, length / 3);
}
