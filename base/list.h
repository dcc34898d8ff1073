/* An intrusive, circular, doubly linked list. One type serves as the head and as a member's link.
 */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

typedef struct topo_list {
    struct topo_list *next, *prev;
} topo_list;

/* Makes an empty list, or a link that is in none. */
static inline void topo_list_init(topo_list *list) {
    list->next = list->prev = list;
}

/* For a link: whether it is in no list. */
static inline bool topo_list_empty(const topo_list *list) {
    return list->next == list;
}

/* Adds `link` at the end of `list`; given a member instead of the head, just before it. */
static inline void topo_list_append(topo_list *list, topo_list *link) {
    link->next = list;
    link->prev = list->prev;
    list->prev->next = link;
    list->prev = link;
}

/* Harmless for a link that is in no list. */
static inline void topo_list_remove(topo_list *link) {
    link->prev->next = link->next;
    link->next->prev = link->prev;
    topo_list_init(link);
}

/* Removes and returns the first link, or NULL. */
static inline topo_list *topo_list_pop(topo_list *list) {
    topo_list *first = list->next;
    if (first == list)
        return NULL;
    list->next = first->next;
    first->next->prev = list;
    topo_list_init(first);
    return first;
}

/* Moves all of `from` to the end of `to`. */
static inline void topo_list_splice(topo_list *to, topo_list *from) {
    if (topo_list_empty(from))
        return;
    from->next->prev = to->prev;
    to->prev->next = from->next;
    from->prev->next = to;
    to->prev = from->prev;
    topo_list_init(from);
}

/* The body may remove or free `link`, but no other member. */
// NOLINTBEGIN(bugprone-macro-parentheses): `link` is a declarator
#define TOPO_LIST_FOREACH(link, list)                                                              \
    for (topo_list *link = (list)->next, *link##_next = link->next; link != (list);                \
         link = link##_next, link##_next = link->next)
// NOLINTEND(bugprone-macro-parentheses)
